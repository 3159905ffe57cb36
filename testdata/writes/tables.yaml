# The test adds shards and databases. notes is not sharded.
items:  {key: k, by: mod}
pairs:  {key: k, by: mod}
halves: {key: half, by: mod}
words:  {key: word}
wide:   {key: k, by: mod}
heap:   {key: k, by: mod}
copies: {broadcast: true}
days:   {key: day}
spelt:  {key: id, by: mod}
