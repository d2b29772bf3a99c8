name: customers
storage: storage
libraries:
  - glob:
      include: transformations/**
