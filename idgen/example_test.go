package idgen_test

import (
	"context"
	"fmt"
	"log"

	"github.com/shardmysql/shardmysql/idgen"
)

func ExampleNew() {
	// A scheme that coordinates through MySQL takes a *sql.DB in place of nil.
	generator, err := idgen.New(nil, idgen.Spec{Type: "uuidv7"})
	if err != nil {
		log.Fatal(err)
	}
	defer generator.Close()

	ids := make([]idgen.ID, 2)
	if err := generator.Fill(context.Background(), ids); err != nil {
		fmt.Println(err)
	}
	fmt.Println(len(ids[0].Text), ids[0].Text < ids[1].Text)
	// Output: 36 true
}

func ExampleSpec_Decode() {
	fields, err := idgen.Spec{DatacenterBits: 5}.Decode("1212092628029698048")
	if err != nil {
		log.Fatal(err)
	}
	for _, field := range fields {
		fmt.Println(field.Name, field.Value)
	}
	// Output:
	// time 2019-12-31T19:26:16.771Z
	// datacenter 10
	// worker 7
	// sequence 0
}
