{% snapshot order_history %}
{{ config(unique_key='id', strategy='check', check_cols=['amount'], file_format='delta') }}

select id, amount from {{ ref('orders') }}
{% endsnapshot %}
