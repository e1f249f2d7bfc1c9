package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// requestTimeout bounds one administrative request to either server.
const requestTimeout = time.Minute

// APIError is an answer from the management API outside 2xx.
type APIError struct {
	Status int
	Body   string
}

func (e *APIError) Error() string {
	return fmt.Sprintf("%d %s: %s", e.Status, http.StatusText(e.Status), e.Body)
}

// managementClient keeps no connections, so none goes stale when a broker is
// killed and no goroutine outlives a call.
var managementClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: requestTimeout}

// management is the base URL of a management API, with its credentials.
type management string

func (m management) call(ctx context.Context, method, path string, body, reply any) error {
	answer, err := m.send(ctx, method, path, body)
	if err == nil && reply != nil && len(answer) > 0 {
		err = json.Unmarshal(answer, reply)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	return nil
}

func (m management) send(ctx context.Context, method, path string, body any) ([]byte, error) {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(string(m), "/")+path, &payload)
	if err != nil {
		return nil, errors.New("not a valid request") // the cause would quote the password
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := managementClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		return nil, &APIError{Status: resp.StatusCode, Body: string(answer)}
	}
	return answer, err
}

// remove deletes what is at path, unless it has gone already.
func (m management) remove(path string) error {
	err := m.call(context.Background(), http.MethodDelete, path, nil, nil)
	if refusal, ok := errors.AsType[*APIError](err); ok && refusal.Status == http.StatusNotFound {
		return nil
	}
	return err
}

// Shell runs a script in sh, and stops at the first command that fails. RABBITMQ_API and
// RABBITMQ_LOGIN lead to the management API. A private broker's rabbitmqctl is on the PATH.
func (b *Broker) Shell(ctx context.Context, script string) error {
	api, err := url.Parse(b.ManagementURL)
	if err != nil {
		return errors.New("the management URL is not valid")
	}
	cmd := Command("/bin/sh", "-ec", script)
	if cmd.Env = []string{"PATH=" + os.Getenv("PATH")}; b.node != nil {
		cmd = b.node.command("/bin", "sh", "-ec", script)
	}
	password, _ := api.User.Password()
	login := api.User.Username() + ":" + password
	api.User = nil
	cmd.Env = append(cmd.Env, "RABBITMQ_LOGIN="+login, "RABBITMQ_API="+strings.TrimSuffix(api.String(), "/"))
	return run(ctx, "sh", cmd)
}

// IsPrivate reports whether rabbitmqctl can be run against the broker.
func (b *Broker) IsPrivate() bool { return b.node != nil }
