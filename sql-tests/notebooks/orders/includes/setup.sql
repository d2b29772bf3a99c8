-- Databricks notebook source
CREATE TABLE regions AS SELECT '${region}' AS region
