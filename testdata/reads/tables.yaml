# The test adds shards and databases. plain is not sharded.
kinds:  {key: k, by: mod}
parts:  {key: k, by: mod}
notes:  {key: tag, shards: 3}
città:  {key: chiave, by: mod}
copies: {broadcast: true}
