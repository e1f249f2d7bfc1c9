package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"coroner/internal/harness"
	"coroner/internal/rig"
)

// replica is one `coroner serve` through all its restarts. It reaches each server through a proxy of its own.
type replica struct {
	sync.Mutex // held by the fault that is upon it

	binary   harness.Binary
	settings harness.Settings
	address  *rig.Address
	brokers  proxies
	database proxies
	process  *harness.Process
	earlier  []*harness.Process
}

type proxies []*rig.Proxy

func (all proxies) each(do func(*rig.Proxy)) {
	for _, p := range all {
		do(p)
	}
}

// add returns the URL that leads to target.
func (all *proxies) add(target string) (string, error) {
	p, err := rig.NewProxy(target)
	if err != nil {
		return "", err
	}
	*all = append(*all, p)
	return p.URL, nil
}

// prepare must be followed by close, even if it fails.
func (r *replica) prepare(brokerURLs []string) (err error) {
	if r.address, err = rig.ReserveAddress(); err != nil {
		return err
	}
	urls := make([]string, len(brokerURLs))
	for i, direct := range brokerURLs {
		if urls[i], err = r.brokers.add(direct); err != nil {
			return err
		}
	}
	r.settings.HTTPAddr, r.settings.AMQPURL = r.address.HostPort, strings.Join(urls, ",")
	r.settings.DatabaseURL, err = r.database.add(r.settings.DatabaseURL)
	return err
}

func (r *replica) start() error {
	p, err := r.binary.Start(r.settings, "serve")
	if err != nil {
		return err
	}
	if r.process != nil {
		r.earlier = append(r.earlier, r.process)
	}
	r.process = p
	return nil
}

// retire stops the replica, and finds fault with any process of it that ended unasked or logged what is forbidden.
func (r *replica) retire(forbidden []string, findings Findings) {
	if r.process.Stop() != nil {
		findings.add(Misbehaved, "%s did not run until SIGTERM and then exit 0: %s", r.settings.HTTPAddr, lastLines(r.process))
	}
	for _, p := range r.earlier {
		if p.Wait() != -1 {
			findings.add(Misbehaved, "%s exited with %d: %s", r.settings.HTTPAddr, p.Wait(), lastLines(p))
		}
	}
	log := r.log()
	for _, text := range forbidden {
		if strings.Contains(log, text) {
			findings.add(Misbehaved, "%s logged %q", r.settings.HTTPAddr, text)
		}
	}
}

func lastLines(p *harness.Process) string {
	output := p.Output()
	return output[max(len(output)-2000, 0):]
}

func (r *replica) log() string {
	var log strings.Builder
	for _, p := range append(slices.Clip(r.earlier), r.process) {
		log.WriteString(p.Output())
	}
	return log.String()
}

// close writes the log into logDir, unless that is "".
func (r *replica) close(logDir string, number int) (err error) {
	if r.process != nil {
		if r.process.Kill(); logDir != "" {
			err = os.WriteFile(filepath.Join(logDir, fmt.Sprintf("replica-%d.log", number)), []byte(r.log()), 0o600)
		}
	}
	for _, p := range slices.Concat(r.brokers, r.database) {
		err = errors.Join(err, p.Close())
	}
	if r.address != nil {
		err = errors.Join(err, r.address.Close())
	}
	return err
}
