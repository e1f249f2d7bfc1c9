// Package e2e tests the real binary against real servers.
package e2e
