# From the last tag, such as v1.2.3. With no tag, a build has the version that is in the source.
VERSION ?= $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null))
PREFIX ?= /usr/local
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)
BROKER_VERSIONS := 4.2.5 3.13.7 3.10.8
FUZZ_TIME ?= 30s

# The race detector needs a C compiler. CI insists on it with RACE=-race.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
# Property tests draw the same cases on every run unless given another seed.
export RAPID_SEED ?= 1
GO_TEST := go test $(RACE) -count=1 -parallel 4 -timeout 12m

.PHONY: build install dist test test-brokers test-frameworks lint fuzz demo bench chaos

build:
	CGO_ENABLED=0 go build -trimpath $(if $(VERSION),-ldflags '-X main.version=$(VERSION)') -o bin/coroner ./cmd/coroner

install: build
	mkdir -p '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/coroner '$(DESTDIR)$(PREFIX)/bin/'

dist:
	@CGO_ENABLED=0 go run -trimpath ./internal/dist -out '$(DIST)' \
		-version '$(or $(VERSION),$(shell sed -n 's/^var version = "\(.*\)"/\1/p' cmd/coroner/version.go))' $(PLATFORMS)

test:
	$(GO_TEST) ./...

test-brokers:
	for version in $(BROKER_VERSIONS); do \
		echo "RabbitMQ $$version"; \
		CORONER_TEST_RABBITMQ_VERSION=$$version $(GO_TEST) ./internal/broker ./internal/e2e || exit; \
	done

test-frameworks:
	$(GO_TEST) -tags frameworks -run '^TestFramework' ./internal/e2e

lint: $(LINT)
	$(LINT) run --build-tags frameworks ./...
	go vet -tags frameworks ./...

$(LINT):
	GOBIN='$(CURDIR)/bin' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

fuzz:
	grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZ_TIME) || exit; \
	done

demo:
	@go build -o bin/demo ./internal/demo
	@exec bin/demo

bench:
	@go build -o bin/bench ./internal/bench
	@exec bin/bench $(BENCH)

chaos:
	@go build -o bin/chaos ./internal/chaos/campaign
	@exec bin/chaos $(CHAOS)
