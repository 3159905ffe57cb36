version: "2"
sql:
  - engine: mysql
    schema: schema.sql
    queries: queries.sql
    gen:
      go:
        package: store
        out: store
        emit_prepared_queries: true
