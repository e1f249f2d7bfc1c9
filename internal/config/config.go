// Package config reads and checks Coroner's settings. Every error names the
// variable, or the file and line, and the way out. None quotes a URL or a secret.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/kelseyhightower/envconfig"
)

// Env is the settings as given. Its methods check them, so that a command
// refuses only what it needs.
type Env struct {
	DatabaseURL   setting `envconfig:"CORONER_DATABASE_URL"`
	AMQPURL       setting `envconfig:"CORONER_AMQP_URL"`
	Queues        setting `envconfig:"CORONER_QUEUES"`
	DeliveryLimit setting `envconfig:"CORONER_DELIVERY_LIMIT"`
	ManagementURL setting `envconfig:"CORONER_MANAGEMENT_URL"`
	Discover      setting `envconfig:"CORONER_DISCOVER"`
	Exclude       setting `envconfig:"CORONER_EXCLUDE"`
	WebhookURL    setting `envconfig:"CORONER_WEBHOOK_URL"`
	WebhookFormat setting `envconfig:"CORONER_WEBHOOK_FORMAT"`
	WebhookSecret setting `envconfig:"CORONER_WEBHOOK_SECRET"`
	ConfigFile    setting `envconfig:"CORONER_CONFIG"`
	HTTPAddr      setting `envconfig:"CORONER_HTTP_ADDR"`
	PublicURL     setting `envconfig:"CORONER_PUBLIC_URL"`
	AdminToken    setting `envconfig:"CORONER_ADMIN_TOKEN"`
	ViewerToken   setting `envconfig:"CORONER_VIEWER_TOKEN"`
	LogLevel      setting `envconfig:"CORONER_LOG_LEVEL"`
	LogFormat     setting `envconfig:"CORONER_LOG_FORMAT"`
}

// setting is a value without the wrapping that it picks up from env files and
// secrets: white space, a final newline, and the quotes that `docker --env-file` keeps.
type setting string

// Decode implements envconfig.Decoder.
func (s *setting) Decode(value string) error {
	*s = setting(unwrap(value))
	return nil
}

func unwrap(value string) string {
	value = strings.TrimSpace(value)
	for _, quote := range []string{`"`, `'`} {
		if strings.Count(value, quote) == 2 && strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) {
			return strings.TrimSpace(value[1 : len(value)-1])
		}
	}
	return value
}

// Read reads the environment, and the files that its _FILE variables name.
func Read() (env Env, err error) {
	envconfig.MustProcess("", &env) // no field can fail to decode
	for field, value := range reflect.ValueOf(&env).Elem().Fields() {
		text, fileErr := valueOrFile(field.Tag.Get("envconfig"), value.String())
		value.SetString(text)
		err = errors.Join(err, fileErr)
	}
	return env, err
}

// UnknownVariables returns the CORONER_ variables that are set and mean nothing.
// They are no error, since Kubernetes makes such names for a service called coroner.
func UnknownVariables() []string {
	var known, unknown []string
	for field := range reflect.TypeFor[Env]().Fields() {
		known = append(known, field.Tag.Get("envconfig"))
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		foreign := slices.ContainsFunc([]string{"CORONER_TEST_", "CORONER_SERVICE_", "CORONER_PORT"}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		})
		if strings.HasPrefix(name, "CORONER_") && !foreign && !slices.Contains(known, strings.TrimSuffix(name, fileSuffix)) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

// Address returns where to serve HTTP.
func (e Env) Address() (string, error) {
	address := cmp.Or(string(e.HTTPAddr), "127.0.0.1:8470")
	_, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || strings.ContainsAny(address, "/@") {
		return "", errors.New("CORONER_HTTP_ADDR is not a host and port; write it as 127.0.0.1:8470, or :8470 for every interface")
	}
	return address, nil
}

// Logger returns a logger that writes to standard error.
func (e Env) Logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(cmp.Or(e.LogLevel, "info"))) != nil {
		return nil, fmt.Errorf("CORONER_LOG_LEVEL is %q; use debug, info, warn or error", e.LogLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(string(e.LogFormat)) {
	case "", "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	default:
		return nil, fmt.Errorf("CORONER_LOG_FORMAT is %q; use text or json", e.LogFormat)
	}
}
