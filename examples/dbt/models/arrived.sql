select * from {{ ref('raw_orders') }} where day <= {{ var('last_day') }}
