-- Databricks notebook source
CREATE TABLE IF NOT EXISTS orders (id INT, customer STRING, amount INT, seq INT)
