# MYSQLD=/path/to/mysqld or mariadbd picks the server for test, demo and bench.
# ARGS goes to the command: make test ARGS=-race, make bench ARGS='-run insert'.

MODULES := $(dir $(wildcard go.mod */go.mod */*/go.mod))
LINT_VERSION := v2.15.0
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

each_module = for module in $(MODULES); do (cd $$module && $(1)) || exit; done

.PHONY: test demo bench lint server

# Go's test cache cannot see that the server changed.
test: server
	$(call each_module,go test -count=1 $(ARGS) ./...)

ifdef SHARDMYSQL_DSN
demo:
	@go run ./examples/quickstart
else
demo: server
	@go run ./internal/mysqltest/withserver go run ./examples/quickstart
endif

bench: server
	@go run ./internal/bench $(ARGS)

lint:
	$(call each_module,go vet ./... && $(GOLANGCI_LINT) run ./...)

server:
	@scripts/install-server >/dev/null
