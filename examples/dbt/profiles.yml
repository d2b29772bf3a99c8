shop:
  target: inlet
  outputs:
    inlet:
      type: spark
      method: session
      host: unused
      schema: shop
