notes: {key: owner, by: mod}
kinds: {broadcast: true}
