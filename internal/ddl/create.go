package ddl

import (
	"context"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

func (s statement) createAction(name mention) action {
	const inTwoSteps = "create the table with its columns, then fill it with INSERT ... SELECT"
	query := s.queryAfter(name)
	switch t := name.table; {
	case t == nil && query.Len() > 0 && len(sharded(s.tablesIn(query))) > 0:
		return refuse(firstTable(sharded(s.tablesIn(query))), "CREATE TABLE ... SELECT cannot read its shards", inTwoSteps)
	case t == nil && s.plainChildAction() != nil:
		return s.plainChildAction()
	case t == nil && s.names.InHome(name.path) && !s.Is(1, "TEMPORARY"), t == nil && s.model(name).table != nil:
		return (*job).createPlain
	case t == nil:
		return nil
	case query.Len() > 0:
		return refuse(t, "CREATE TABLE ... SELECT cannot spread rows over its shards or copies", inTwoSteps)
	case s.Find(token.Span{To: name.From}, "TEMPORARY") < name.From:
		return refuse(t, "a temporary table cannot hide a sharded or broadcast one", "choose another name")
	case s.Is(1, "OR"):
		return refuse(t, "CREATE OR REPLACE cannot replace all its shards or copies at once", "use DROP TABLE IF EXISTS, then CREATE TABLE")
	}
	return (*job).create
}

// model is the table after LIKE.
func (s statement) model(name mention) mention {
	if i := s.skip(name.To, "("); s.Is(i, "LIKE") {
		return s.mentionAt(i + 1)
	}
	return mention{}
}

// queryAfter is the query of CREATE TABLE ... SELECT.
func (s statement) queryAfter(name mention) token.Span {
	for i := name.To; i < s.All().To; i = s.Next(i) {
		word := i
		for s.Is(word, "(") {
			word++
		}
		if s.Is(word, "SELECT", "TABLE", "VALUES") || s.Is(word, "WITH") && !s.Is(word+1, "SYSTEM") {
			return s.from(i)
		}
	}
	return token.Span{}
}

// shapeOfModel is the splice that puts a sharded model's shape in its place.
func (j *job) shapeOfModel(ctx context.Context, model mention) ([]splice, error) {
	if model.table == nil {
		return nil, nil
	}
	site, err := j.cat.Specimen(ctx, model.table)
	return []splice{{model.Span, site.SQL()}}, err
}

// createPlain keeps a migrator whose config lacks a sharded table from making
// an empty one in its place.
func (j *job) createPlain(ctx context.Context) error {
	name := j.mentionAt(j.skipCondition(j.object() + 1))
	if j.names.InHome(name.path) {
		snapshot, err := j.cat.Current(ctx)
		if err == nil {
			err = snapshot.Unconfigured(name.path[len(name.path)-1])
		}
		if err != nil {
			return err
		}
	}
	splices, err := j.shapeOfModel(ctx, j.model(name))
	if err != nil {
		return err
	}
	return j.onHome(ctx, j.spliced(j.All(), splices...))
}

func (j *job) create(ctx context.Context) error {
	name := j.mentionAt(j.skipCondition(j.object() + 1))
	t, shape := name.table, j.cat.Shape(name.table)
	like, err := j.shapeOfModel(ctx, j.model(name))
	if err != nil {
		return err
	}
	if err := j.begin(ctx); err != nil {
		return err
	}
	if err := j.settleParents(ctx, t); err != nil {
		return err
	}
	sql := j.spliced(j.All(), append([]splice{{name.Span, shape.SQL()}}, like...)...)
	if j.model(name).Len() == 0 {
		sql = j.createSQL(name, shape, false, nil, "")
	}
	if existing, err := j.editor.Settle(ctx, t); err != nil || existing != nil {
		if err == nil {
			_, err = j.exec(ctx, home, sql) // for the server's error, or its note
		}
		return err
	}
	if err := j.clearWay(ctx, t); err != nil {
		return err
	}
	record := j.cat.NewRecord(t, nil)
	if err := record.StartPeriods(t); err != nil {
		return err
	}
	record.Pending = &catalog.Pending{Verb: "CREATE", Statement: []byte(j.canonical())}
	if err := j.editor.Save(ctx, t, record); err != nil {
		return err
	}
	if err := j.build(ctx, name, sql, record); err != nil {
		// After a lost connection a shard may yet appear, so the record must stay.
		certain := refusal.Number(err) != 0 || catalog.Refused(err)
		if !certain || j.remove(ctx, t) != nil {
			return fmt.Errorf("shardmysql: table %s: CREATE stopped part-way, and the table counts as missing until it is run again: %w", t.Table, j.cat.Logical(err))
		}
		return err
	}
	return j.editor.Publish(ctx, false)
}

// clearWay removes what an unfinished CREATE or DROP left, and makes sure that
// no table which is someone else's could be taken for a shard.
func (j *job) clearWay(ctx context.Context, t *layout.Table) error {
	record, err := j.editor.Record(ctx, t)
	if err != nil {
		return err
	}
	if record.Unfinished("CREATE") || record.Unfinished("DROP") {
		return j.remove(ctx, t)
	}
	existing, err := j.existing(ctx, j.editor.Sites(t))
	if err != nil {
		return err
	}
	if len(existing) > 0 {
		return refusal.New(t.Table, fmt.Sprintf("there is already a table %s, where the config puts a part of it", existing[0]),
			"rename or drop that table with the plain MySQL driver, or change the config")
	}
	return j.dropSites(ctx, j.cat.Shape(t))
}

func (j *job) existing(ctx context.Context, sites []catalog.Site) (existing []catalog.Site, err error) {
	for _, server := range catalog.Servers(sites) {
		session, err := j.editor.On(ctx, server)
		if err != nil {
			return nil, err
		}
		found, err := session.Existing(ctx, sites)
		if err != nil {
			return nil, err
		}
		existing = append(existing, found...)
	}
	return existing, nil
}

// build makes the shape, and the shards if the shape is one that they may have.
func (j *job) build(ctx context.Context, name mention, shapeSQL string, record *catalog.Record) error {
	t, shape := name.table, j.cat.Shape(name.table)
	if _, err := j.exec(ctx, home, shapeSQL); err != nil {
		return err
	}
	table, def, err := j.examine(ctx, shape)
	if err != nil {
		return err
	}
	added, err := j.addedForeignKeys(ctx, shape, table, &tabledef.Table{}, def)
	if err != nil {
		return err
	}
	for _, site := range j.editor.Sites(t) {
		switch {
		case site == shape:
		case j.model(name).Len() > 0:
			err = j.editor.Exec(ctx, site, "CREATE TABLE "+site.SQL()+" "+catalog.Moved(def, shape, site, j.Mode.MariaDB).Body())
		default:
			var extra []string
			if extra, err = j.foreignClauses(ctx, site, site, added, ""); err == nil {
				_, err = j.exec(ctx, site.Server, j.createSQL(name, site, true, extra, j.pinned(name, def)))
			}
		}
		if err != nil {
			return err
		}
	}
	record.Key = (*catalog.KeyType)(keyOf(table))
	return j.editor.Seal(ctx, t, record)
}

func keyOf(t *schema.Table) *router.Column {
	if t.Key == nil {
		return nil
	}
	return &t.Key.Column
}

// examine reads what a statement made of a table in home, and refuses a table
// that cannot be sharded or broadcast.
func (j *job) examine(ctx context.Context, site catalog.Site) (*schema.Table, *tabledef.Table, error) {
	table, err := j.editor.Describe(ctx, site)
	if err != nil {
		return nil, nil, err
	}
	def, err := j.editor.Definition(ctx, site)
	if err != nil {
		return nil, nil, err
	}
	if def.Engine == "InnoDB" {
		return table, def, nil
	}
	atomic, err := j.editor.Home.Strings(ctx, "SELECT ENGINE FROM information_schema.ENGINES WHERE ENGINE = ? AND XA = 'YES' AND SAVEPOINTS = 'YES'", def.Engine)
	if err == nil && len(atomic) == 0 {
		err = refusal.New(table.Name, fmt.Sprintf("engine %s has no transactions, so a write to several shards or copies could not be atomic", def.Engine),
			"use ENGINE=InnoDB")
	}
	return table, def, err
}

func (j *job) createSQL(name mention, site catalog.Site, shard bool, extra []string, options string) string {
	splices := []splice{{name.Span, site.SQL()}}
	if j.Is(name.To, "(") {
		r := rendering{job: j, site: site, logical: &tabledef.Table{}, physical: &tabledef.Table{}, shard: shard}
		body := token.Span{From: name.To, To: min(j.Next(name.To), j.All().To)}
		splices = append(splices, splice{body, "(" + r.list(j.Inside(name.To), extra) + ") " + options})
	}
	return j.spliced(j.All(), splices...)
}

// pinned spells out the options that the statement leaves to defaults, which
// may be others in a shard's database.
func (j *job) pinned(name mention, def *tabledef.Table) string {
	options := j.from(j.Next(name.To))
	given := func(words ...string) bool { return j.Find(options, words...) < options.To }
	var pins []string
	if !given("ENGINE") {
		pins = append(pins, "ENGINE="+token.QuoteName(def.Engine))
	}
	if !given("CHARSET", "CHARACTER", "CHAR", "COLLATE") && def.Collation != "" {
		word := "CHARSET="
		if strings.Contains(def.Collation, "_") {
			word = "COLLATE="
		}
		pins = append(pins, word+token.QuoteName(def.Collation))
	}
	return strings.Join(pins, " ")
}
