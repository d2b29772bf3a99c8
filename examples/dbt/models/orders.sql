{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}

select * from {{ ref('arrived') }} qualify row_number() over (partition by id order by day desc) = 1
