package idservice

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

// scripted is a generator whose every ID comes from a function.
type scripted func() (idgen.ID, error)

func (scripted) Shape() idgen.Shape { return idgen.Shape{} }
func (scripted) Close() error       { return nil }

func (f scripted) Fill(_ context.Context, dst []idgen.ID) (err error) {
	for i := 0; i < len(dst) && err == nil; i++ {
		dst[i], err = f()
	}
	return err
}

// start serves s on loopback until stop is called or the test ends.
func start(t testing.TB, s Service) (address string, stop func() error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx, l) }()
	stop = sync.OnceValue(func() error { cancel(); return <-served })
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
	return l.Addr().String(), stop
}

// ask returns the status and body of a request written as "METHOD /path [body]".
func ask(t testing.TB, address, request string) string {
	parts := append(strings.Fields(request), "")
	r, err := http.NewRequest(parts[0], "http://"+address+parts[1], strings.NewReader(parts[2]))
	if err != nil {
		return err.Error()
	}
	r.Close = true
	response, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusOK && (err != nil || !json.Valid(body) || response.Header.Get("Cache-Control") != "no-store") {
		t.Errorf("%s: %q, %v, %v", request, body, response.Header, err)
	}
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func TestRequests(t *testing.T) {
	var last atomic.Int64
	last.Store(1 << 60)
	var down atomic.Bool
	address, _ := start(t, Service{
		Generators: map[string]idgen.Generator{
			"big":    scripted(func() (idgen.ID, error) { return idgen.ID{Int: last.Add(1)}, nil }),
			"text":   scripted(func() (idgen.ID, error) { return idgen.ID{Text: `a"\`}, nil }),
			"broken": scripted(func() (idgen.ID, error) { down.Store(true); return idgen.ID{}, errors.New("no database") }),
		},
		Health: func(context.Context) error {
			if down.Load() {
				return errors.New("down")
			}
			return nil
		},
		Default: "big", MaxBatch: 2, MaxRequests: 8,
	})
	for _, c := range [][2]string{
		{"GET /ids", `200 {"ids":["1152921504606846977"]}`},
		{"POST /ids?n=2", `200 {"ids":["1152921504606846978","1152921504606846979"]}`},
		{"GET /ids?type=text", `200 {"ids":["a\"\\"]}`},
		{"GET /healthz", `200 {"status":"ok"}`},
		{"GET /ids?type=broken", `503 {"error":"no database"}`},
		{"GET /healthz", `503 {"error":"down"}`},
		{"GET /ids?n=3", `400 {"error":"n must be a number from 1 to 2"}`},
		{"GET /ids?n=0", `400 {"error":"n must be`},
		{"GET /ids?n=x", `400 {"error":"n must be`},
		{"GET /ids?n=%zz", `400 {"error":"invalid URL escape`},
		{"GET /ids?n=1&n=2", `400 {"error":"n is given twice"}`},
		{"GET /ids?count=2", `400 {"error":"unknown parameter \"count\": use type and n"}`},
		{"GET /ids?type=ulid", `400 {"error":"type \"ulid\" is not served: use big, broken, text"}`},
		{`POST /ids {"n":2}`, `400 {"error":"send no body`},
		{"GET /ids?n=" + strings.Repeat("1", 20000), "431"},
		{"DELETE /ids", "405"},
		{"GET /", "404"},
	} {
		if got := ask(t, address, c[0]); !strings.HasPrefix(got, c[1]) {
			t.Errorf("%.40s: got %s, want %s", c[0], got, c[1])
		}
	}
}

func TestOverloadAndShutdown(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	slow := scripted(func() (idgen.ID, error) { close(entered); <-release; return idgen.ID{Int: 7}, nil })
	address, stop := start(t, Service{Generators: map[string]idgen.Generator{"": slow}, MaxBatch: 1, MaxRequests: 1})
	answer := make(chan string)
	go func() { answer <- ask(t, address, "GET /ids") }()
	<-entered
	if got := ask(t, address, "GET /ids"); !strings.HasPrefix(got, "429") {
		t.Errorf("over the limit: %s", got)
	}
	stopped := make(chan error)
	go func() { stopped <- stop() }()
	for strings.HasPrefix(ask(t, address, "GET /healthz"), "200") {
		time.Sleep(time.Millisecond)
	}
	close(release)
	if got := <-answer; got != `200 {"ids":["7"]}` {
		t.Errorf("the request under way at shutdown: %s", got)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

// BenchmarkService has 4 clients, in this process, ask for snowflakes over kept connections.
func BenchmarkService(b *testing.B) {
	for _, n := range []int{1, 100} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			generator, err := idgen.New(mysqltest.Open(b, "mysql", mysqltest.Shared(b, 0).NewDatabase(b)), idgen.Spec{})
			if err != nil {
				b.Fatal(err)
			}
			defer generator.Close()
			address, _ := start(b, Service{Generators: map[string]idgen.Generator{"": generator}, MaxBatch: n, MaxRequests: 64})
			ask(b, address, "GET /ids")
			latencies := make([]time.Duration, b.N)
			var next atomic.Int64
			var clients sync.WaitGroup
			b.ResetTimer()
			for range 4 {
				clients.Go(func() {
					if err := measure(address, n, latencies, &next); err != nil {
						b.Error(err)
					}
				})
			}
			clients.Wait()
			b.StopTimer()
			slices.Sort(latencies)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
			b.ReportMetric(float64(b.N*n)/b.Elapsed().Seconds(), "IDs/s")
			b.ReportMetric(latencies[b.N*99/100].Seconds()*1000, "p99-ms")
		})
	}
}

// measure sends requests until latencies is full. http.Client would take more
// of the shared CPU than the service does.
func measure(address string, n int, latencies []time.Duration, next *atomic.Int64) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	request, reader := fmt.Appendf(nil, "GET /ids?n=%d HTTP/1.1\r\nHost: ids\r\n\r\n", n), bufio.NewReader(conn)
	for i := next.Add(1) - 1; i < int64(len(latencies)); i = next.Add(1) - 1 {
		sent := time.Now()
		if _, err := conn.Write(request); err != nil {
			return err
		}
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
			return errors.Join(err, errors.New(response.Status))
		}
		latencies[i] = time.Since(sent)
	}
	return nil
}
