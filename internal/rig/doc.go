// Package rig provides real RabbitMQ and PostgreSQL servers for the tests, the
// demo and the benchmark, and a proxy that breaks the network in front of them.
//
// A server comes from the first of these that has one:
//
//  1. A running server, named by CORONER_TEST_AMQP_URL with
//     CORONER_TEST_MANAGEMENT_URL, or by CORONER_TEST_DATABASE_URL.
//  2. conda-forge's build, if micromamba is on PATH.
//  3. The one installed on this machine.
//  4. Debian's packages, unpacked but not installed.
//
// CORONER_TEST_RABBITMQ_VERSION and CORONER_TEST_POSTGRES_VERSION ask for a
// version; a server that reports another is an error. Downloads are kept in
// CORONER_TEST_CACHE, by default coroner-rig in the user's cache directory, or
// in /var/cache for root.
//
// All but the first are private: they listen on loopback only, inherit nothing
// from the environment but PATH, and die with the process that started them.
// Coroner's own settings are never read, so no test can reach a broker or a
// database that is in real use by accident.
package rig

const (
	envAMQPURL         = "CORONER_TEST_AMQP_URL"
	envManagementURL   = "CORONER_TEST_MANAGEMENT_URL"
	envDatabaseURL     = "CORONER_TEST_DATABASE_URL"
	envRabbitMQVersion = "CORONER_TEST_RABBITMQ_VERSION"
	envPostgresVersion = "CORONER_TEST_POSTGRES_VERSION"
	envCache           = "CORONER_TEST_CACHE"
)
