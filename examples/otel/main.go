// Command otel makes an OpenTelemetry span of each statement, with a child for
// each call to a server, and prints them.
//
//	SHARDMYSQL_DSN='user:password@tcp(localhost:3306)/test?shard=orders:user_id:4' go run . 'SELECT COUNT(*) FROM orders'
package main

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardmysql/shardmysql"
)

func main() {
	if err := run(context.Background(), os.Stdout, os.Getenv("SHARDMYSQL_DSN"), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, dsn string, statements []string) (err error) {
	exporter, err := stdouttrace.New(stdouttrace.WithWriter(out), stdouttrace.WithPrettyPrint())
	if err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))
	defer func() { err = errors.Join(err, provider.Shutdown(ctx)) }()

	config, err := shardmysql.ParseDSN(dsn)
	if err != nil {
		return err
	}
	config.Trace = spans(provider.Tracer("shardmysql"))
	connector, err := shardmysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// spans returns a trace hook. The hook runs after the statement, so each span is
// given its times. The context is the caller's, and carries the parent span.
func spans(tracer trace.Tracer) func(context.Context, shardmysql.Trace) {
	return func(ctx context.Context, t shardmysql.Trace) {
		ctx, statement := tracer.Start(ctx, "statement", trace.WithTimestamp(t.Start),
			trace.WithAttributes(attribute.String("db.query.text", t.SQL), attribute.Int("shardmysql.shards", len(t.Shards))))
		for _, c := range t.Calls {
			_, call := tracer.Start(ctx, c.Server, trace.WithTimestamp(c.Start), trace.WithSpanKind(trace.SpanKindClient),
				trace.WithAttributes(attribute.String("db.system.name", "mysql"), attribute.String("db.query.text", c.SQL)))
			end(call, c.Start.Add(c.Duration), c.Err)
		}
		end(statement, t.Start.Add(t.Duration), t.Err)
	}
}

func end(span trace.Span, at time.Time, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End(trace.WithTimestamp(at))
}
