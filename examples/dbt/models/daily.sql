{{ config(materialized='incremental', incremental_strategy='insert_overwrite', partition_by='day') }}

select sum(amount) as total, day from {{ ref('arrived') }}
{% if is_incremental() %} where day = {{ var('last_day') }} {% endif %}
group by day
