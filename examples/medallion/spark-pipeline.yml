name: medallion
storage: pipeline-storage
schema: shop
libraries:
  - glob:
      include: transformations/**
