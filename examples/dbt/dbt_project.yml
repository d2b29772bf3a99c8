name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
models:
  shop:
    +file_format: delta
seeds:
  shop:
    +file_format: delta
vars:
  last_day: 1
