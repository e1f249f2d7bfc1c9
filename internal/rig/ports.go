package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Ports come from below the ephemeral range, where an outgoing connection
// cannot take one while its server is down.
const (
	firstPort    = 16000
	portCount    = 9000
	portAttempts = 200
)

// portLease keeps TCP ports from other rigs by holding the UDP ports of the same
// numbers, which lasts through a restart and ends with this process.
type portLease struct {
	held []net.PacketConn
}

// reserve sets each of ports to a free loopback port.
func (l *portLease) reserve(ports ...*int) error {
	for _, port := range ports {
		var err error
		for range portAttempts {
			*port = firstPort + rand.IntN(portCount)
			if err = l.hold(*port); err == nil {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("find a free port: %w", err)
		}
	}
	return nil
}

func (l *portLease) hold(port int) error {
	claim, err := net.ListenPacket("udp", address(port))
	if err != nil {
		return err
	}
	trial, err := net.Listen("tcp", address(port))
	if err != nil {
		claim.Close()
		return err
	}
	l.held = append(l.held, claim)
	return trial.Close()
}

func (l *portLease) release() {
	for _, claim := range l.held {
		claim.Close()
	}
	l.held = nil
}

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

func listening(ctx context.Context, port int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address(port))
	if err != nil {
		return err
	}
	return conn.Close()
}
