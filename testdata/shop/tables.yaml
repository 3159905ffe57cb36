# The test adds shards and databases. coupons is not sharded, and scratch is free for DDL.
users:       {key: id, by: mod}
orders:      {key: user_id, by: mod}
order_items: {key: user_id, by: mod}
accounts:    {key: tenant_id, by: mod}
products:    {key: sku}
regions:     {broadcast: true}
scratch:     {key: user_id, by: mod}
