// Package idservice serves IDs over HTTP, for programs in other languages. It
// keeps no state of its own, so any number of instances can run side by side.
package idservice

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/idgen"
)

const (
	// requestTimeout bounds a request's wait for the database.
	requestTimeout = 5 * time.Second
	// networkTimeout bounds a slow client, and so the wait at shutdown.
	networkTimeout = 2 * requestTimeout
	idleTimeout    = 2 * time.Minute
	largestHeader  = 8 << 10
)

// A Service answers GET or POST /ids?type=NAME&n=COUNT with {"ids":["..."]},
// and GET /healthz. A failure is {"error":"..."}.
type Service struct {
	Generators  map[string]idgen.Generator
	Default     string                      // the type of a request that names none
	Health      func(context.Context) error // nil if nothing can be down
	MaxBatch    int                         // IDs in one request
	MaxRequests int                         // requests for IDs at a time
}

// Serve answers on l until ctx ends, and then finishes the requests under way.
func (s Service) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler: s.handler(), MaxHeaderBytes: largestHeader,
		ReadTimeout: networkTimeout, WriteTimeout: networkTimeout, IdleTimeout: idleTimeout,
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(l) }()
	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	err := server.Shutdown(context.WithoutCancel(ctx))
	if stopped := <-served; !errors.Is(stopped, http.ErrServerClosed) {
		return errors.Join(err, stopped)
	}
	return err
}

func (s Service) handler() http.Handler {
	slots := make(chan struct{}, s.MaxRequests)
	ids := func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			s.serveIDs(w, r)
		default:
			w.Header().Set("Retry-After", "1")
			fail(w, http.StatusTooManyRequests, fmt.Errorf("%d requests are under way: try again, or ask for more IDs in each", s.MaxRequests))
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ids", ids)
	mux.HandleFunc("POST /ids", ids)
	mux.HandleFunc("GET /healthz", s.serveHealth)
	return mux
}

func (s Service) serveIDs(w http.ResponseWriter, r *http.Request) {
	generator, n, err := s.parse(r)
	if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	ids := make([]idgen.ID, n)
	if err := generator.Fill(ctx, ids); err != nil {
		fail(w, http.StatusServiceUnavailable, err)
		return
	}
	reply(w, http.StatusOK, encode(ids))
}

func (s Service) parse(r *http.Request) (generator idgen.Generator, n int, err error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, 0, err
	}
	// Ignoring a body or a misspelt parameter would answer another question than was asked.
	if r.ContentLength != 0 {
		return nil, 0, errors.New("send no body: put type and n in the URL")
	}
	name, n := s.Default, 1
	for key, values := range query {
		switch {
		case len(values) > 1:
			return nil, 0, fmt.Errorf("%s is given twice", key)
		case key == "type":
			name = values[0]
		case key == "n":
			if n, err = strconv.Atoi(values[0]); err != nil || n < 1 || n > s.MaxBatch {
				return nil, 0, fmt.Errorf("n must be a number from 1 to %d", s.MaxBatch)
			}
		default:
			return nil, 0, fmt.Errorf("unknown parameter %q: use type and n", key)
		}
	}
	if s.Generators[name] == nil {
		return nil, 0, fmt.Errorf("type %q is not served: use %s", name, strings.Join(slices.Sorted(maps.Keys(s.Generators)), ", "))
	}
	return s.Generators[name], n, nil
}

// encode writes integers as strings too: JavaScript would round them as numbers.
func encode(ids []idgen.ID) []byte {
	body := append(make([]byte, 0, 16+len(ids)*(max(len(ids[0].Text), 19)+3)), `{"ids":[`...)
	for _, id := range ids {
		if id.Text == "" {
			body = append(strconv.AppendInt(append(body, '"'), id.Int, 10), '"', ',')
		} else {
			body = append(append(body, quote(id.Text)...), ',')
		}
	}
	return append(body[:len(body)-1], "]}\n"...)
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // never fails for a string
	return quoted
}

func (s Service) serveHealth(w http.ResponseWriter, r *http.Request) {
	if s.Health != nil {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		if err := s.Health(ctx); err != nil {
			fail(w, http.StatusServiceUnavailable, err)
			return
		}
	}
	reply(w, http.StatusOK, []byte(`{"status":"ok"}`+"\n"))
}

func fail(w http.ResponseWriter, status int, err error) {
	reply(w, status, fmt.Appendf(nil, `{"error":%s}`+"\n", quote(err.Error())))
}

func reply(w http.ResponseWriter, status int, body []byte) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store") // a cached reply would repeat its IDs
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left only wastes its IDs
}
