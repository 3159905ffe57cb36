//go:build ignore

// This program is ent's generator. Its requirements are in generator.mod.
package main

import (
	"log"

	"entgo.io/ent/entc"
	"entgo.io/ent/entc/gen"
)

func main() {
	config := &gen.Config{
		Target:   "ent",
		Package:  "github.com/shardmysql/shardmysql/compat/entapp/ent",
		Features: []gen.Feature{gen.FeatureUpsert, gen.FeatureLock},
	}
	if err := entc.Generate("./schema", config, entc.BuildFlags("-modfile=generator.mod")); err != nil {
		log.Fatal(err)
	}
}
