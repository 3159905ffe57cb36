package plan

// Routes lists the reads and changes that a plan consists of.
func Routes(p Plan) (routes []*Route) {
	switch p := p.(type) {
	case *Select:
		return []*Route{&p.Route}
	case *Change:
		return []*Route{&p.Route}
	case *Set:
		if p.Query != nil {
			return Routes(p.Query)
		}
	case *Broadcast:
		return Routes(p.First)
	case *Insert:
		if p.Select != nil {
			routes = append(routes, &p.Select.Route)
		}
		for _, e := range p.Evaluate {
			routes = append(routes, &e.Select.Route)
		}
	}
	return routes
}

// Refs lists a plan's mentions of configured tables.
func Refs(p Plan) (refs []Ref) {
	if insert, ok := p.(*Insert); ok {
		refs = append(refs, insert.Refs...)
	}
	for _, route := range Routes(p) {
		refs = append(refs, route.Refs...)
	}
	return refs
}

// Narrowed reports whether the statement's conditions pick a reference's shards.
func (b *Binding) Narrowed(ref *Ref) bool {
	_, narrowed := b.narrow(ref.Keys, ref.Table.Router)
	return narrowed
}
