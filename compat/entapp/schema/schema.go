// Package schema is what ent generates the package ent from.
package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/dialect/entsql"
	"entgo.io/ent/schema"
	"entgo.io/ent/schema/edge"
	"entgo.io/ent/schema/field"
	"entgo.io/ent/schema/index"
)

// A User buys orders and delivers those of others.
type User struct{ ent.Schema }

// Fields implements ent.Interface.
func (User) Fields() []ent.Field {
	return []ent.Field{field.String("email").Unique()}
}

// Edges implements ent.Interface.
func (User) Edges() []ent.Edge {
	return []ent.Edge{edge.To("orders", Order.Type), edge.To("deliveries", Order.Type)}
}

// An Order always has a user, and may have a courier.
type Order struct{ ent.Schema }

// Fields implements ent.Interface.
func (Order) Fields() []ent.Field {
	return []ent.Field{
		field.Int("user_id"),
		field.String("code").Unique(),
		field.Int("amount").Default(0),
		field.Time("deleted_at").Optional().Nillable(),
	}
}

// Edges implements ent.Interface.
func (Order) Edges() []ent.Edge {
	return []ent.Edge{
		edge.From("user", User.Type).Ref("orders").Field("user_id").Unique().Required(),
		edge.From("courier", User.Type).Ref("deliveries").Unique(),
	}
}

// Indexes implements ent.Interface.
func (Order) Indexes() []ent.Index {
	return []ent.Index{index.Fields("user_id", "amount")}
}

// Annotations implements ent.Interface.
func (Order) Annotations() []schema.Annotation {
	return []schema.Annotation{entsql.Checks(map[string]string{"amount_not_negative": "`amount` >= 0"})}
}
