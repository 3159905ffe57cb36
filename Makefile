# MYSQLD=/path/to/mysqld or mariadbd picks the server for test, demo and bench.
# ARGS goes to the command: make test ARGS=-race, make bench ARGS='-run insert'.

MODULES := $(dir $(wildcard go.mod */go.mod */*/go.mod))
LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

each_module = for module in $(MODULES); do (cd $$module && $(1)) || exit; done

.PHONY: test demo bench lint lint-version server

# Go's test cache cannot see that the server changed. Tests wait more than they compute.
test: server
	$(call each_module,go test -count=1 -parallel 6 $(ARGS) ./...)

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

lint-version:
	@echo $(LINT_VERSION)

server:
	@scripts/install-server >/dev/null
