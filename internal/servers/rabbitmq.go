package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/child"
)

var rabbitProduct = product{
	title: "RabbitMQ", program: "rabbitmq-server", variable: "ONCEWARD_RABBITMQ_BIN", cacheName: "rabbitmq",
	debianBin: "/usr/lib/rabbitmq/bin", debian: "rabbitmq-server", conda: "rabbitmq-server",
	// Debian's wrapper in /usr/sbin, which switches to the system's broker, has no plugins beside it.
	version: func(_ context.Context, i installation) (string, error) {
		core, err := filepath.Glob(filepath.Join(i.bin, "..", "plugins", "rabbit_common-*"))
		if len(core) == 0 {
			return "", errors.Join(os.ErrNotExist, err)
		}
		return versionPattern.FindString(filepath.Base(core[0])), nil
	},
}

// erlangFlags reach every Erlang machine, the command-line tools' and RabbitMQ's helpers too. They
// keep it on loopback, stop it from starting an epmd daemon, and stop it from spinning while idle.
const erlangFlags = "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none"

// RabbitMQOptions configures a broker. The zero value has one listener, without TLS.
type RabbitMQOptions struct {
	// MutualTLS adds a listener for TLSURL, which demands the client certificate.
	MutualTLS bool
	// Config holds further lines for rabbitmq.conf.
	Config []string
}

// RabbitMQ is a private broker, alone or one node of a Cluster.
type RabbitMQ struct {
	*erlangHost
	name                    string
	port, tlsPort, distPort int
	server                  *child.Process
}

// An erlangHost is what the nodes of a cluster share: a sandbox with its own epmd and cookie.
type erlangHost struct {
	box      *sandbox
	install  installation
	password string
}

// StartRabbitMQ starts a new broker and waits until it accepts connections. It runs the newest
// RabbitMQ found, or the one in the directory that ONCEWARD_RABBITMQ_BIN names.
func StartRabbitMQ(ctx context.Context, options RabbitMQOptions) (*RabbitMQ, error) {
	nodes, err := startNodes(ctx, 1, options)
	if err != nil {
		return nil, err
	}
	return nodes[0], nil
}

// startNodes starts a broker of count nodes.
func startNodes(ctx context.Context, count int, options RabbitMQOptions) ([]*RabbitMQ, error) {
	host, err := startErlangHost(ctx)
	if err != nil {
		return nil, err
	}
	nodes := make([]*RabbitMQ, count)
	for i := range nodes {
		nodes[i] = &RabbitMQ{erlangHost: host, name: fmt.Sprintf("node%d@localhost", i+1)}
	}
	err = host.box.writeCertificates(nodes[0].Certificates())
	for _, node := range nodes {
		err = errors.Join(err, node.configure(options, nodes))
	}
	if err == nil {
		err = startTogether(ctx, nodes)
	}
	if err != nil {
		return nil, errors.Join(err, host.box.Close())
	}
	return nodes, nil
}

func startErlangHost(ctx context.Context) (*erlangHost, error) {
	install, err := rabbitProduct.find(ctx)
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	box, err := newSandbox(child.Options{Name: "rabbitmq", Env: append([]string{
		"ERL_AFLAGS=" + erlangFlags, "ERL_EPMD_ADDRESS=" + loopback, "ERL_EPMD_PORT=" + strconv.Itoa(port),
		"ERL_CRASH_DUMP_SECONDS=0",
	}, install.env...)})
	if err != nil {
		return nil, err
	}
	if err = box.Write(box.Path(".erlang.cookie"), rand.Text()); err == nil {
		// env looks epmd up on the installation's PATH, not on ours.
		_, err = box.serve(ctx, listening(port), nil, "/usr/bin/env", "epmd")
	}
	if err != nil {
		return nil, errors.Join(err, box.Close())
	}
	return &erlangHost{box: box, install: install, password: rand.Text()}, nil
}

func (r *RabbitMQ) configure(options RabbitMQOptions, cluster []*RabbitMQ) (err error) {
	ports := []*int{&r.port, &r.distPort}
	if options.MutualTLS {
		ports = append(ports, &r.tlsPort)
	}
	for _, port := range ports {
		if *port, err = freePort(); err != nil {
			return err
		}
	}
	config := []string{
		"listeners.tcp.default = " + address(r.port),
		"default_user = " + username,
		"default_pass = " + r.password,
	}
	if r.tlsPort != 0 {
		config = append(config, r.tlsConfig()...)
	}
	if err := os.Mkdir(r.file(""), 0o700); err != nil {
		return err
	}
	return r.box.Write(r.file("rabbitmq.conf"), lines(config, clusterConfig(cluster), options.Config))
}

func (r *RabbitMQ) tlsConfig() []string {
	certs := r.Certificates()
	return []string{
		"listeners.ssl.default = " + address(r.tlsPort),
		"ssl_options.cacertfile = " + certs.CA,
		"ssl_options.certfile = " + certs.serverCert,
		"ssl_options.keyfile = " + certs.serverKey,
		"ssl_options.verify = verify_peer",
		"ssl_options.fail_if_no_peer_cert = true",
	}
}

func (r *RabbitMQ) file(name string) string { return r.box.Path(r.name, name) }

// env points every file at the node's directory, so that a system-wide broker's are never read.
func (r *RabbitMQ) env() []string {
	return []string{
		"RABBITMQ_NODENAME=" + r.name,
		"RABBITMQ_DIST_PORT=" + strconv.Itoa(r.distPort),
		"RABBITMQ_CONFIG_FILE=" + r.file("rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES=" + r.file("conf.d"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + r.file("advanced.config"),
		"RABBITMQ_CONF_ENV_FILE=" + r.file("rabbitmq-env.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + r.file("enabled_plugins"),
		"RABBITMQ_PLUGINS_DIR=" + filepath.Join(r.install.bin, "..", "plugins"),
		"RABBITMQ_MNESIA_BASE=" + r.file("data"),
		"RABBITMQ_LOG_BASE=" + r.file("log"),
		"RABBITMQ_LOGS=-",
		"RABBITMQ_SCHEDULER_BIND_TYPE=u", // the default pins every broker to the same cores
	}
}

func (r *RabbitMQ) url(scheme string, port int) string {
	u := url.URL{Scheme: scheme, User: url.UserPassword(username, r.password), Host: address(port), Path: "/"}
	return u.String()
}

// URL connects to the default virtual host as an administrator, without TLS. It holds the password.
func (r *RabbitMQ) URL() string { return r.url("amqp", r.port) }

// TLSURL is like URL for the listener that MutualTLS adds. See Certificates.
func (r *RabbitMQ) TLSURL() string { return r.url("amqps", r.tlsPort) }

// Certificates names the files for clients of TLSURL.
func (r *RabbitMQ) Certificates() Certificates { return certificatesIn(r.box.Path()) }

// Version is the broker's version, such as "4.2.5".
func (r *RabbitMQ) Version() string { return r.install.version }

// Start starts a killed broker on the same ports and data, and waits until it accepts connections.
func (r *RabbitMQ) Start(ctx context.Context) (err error) {
	if r.server.Alive() {
		return errRunning
	}
	r.server, err = r.box.serve(ctx, r.ready, r.env(), r.install.program("rabbitmq-server"))
	return err
}

func (r *RabbitMQ) ready(ctx context.Context) error {
	const patience = 5 * time.Second
	if r.tlsPort != 0 {
		if err := listening(r.tlsPort)(ctx); err != nil {
			return err
		}
	}
	conn, err := amqp.DialConfig(r.URL(), amqp.Config{Dial: amqp.DefaultDial(patience)})
	if err != nil {
		return err
	}
	return conn.CloseDeadline(time.Now().Add(patience))
}

// Kill sends SIGKILL to every process of the broker and returns when all are dead.
func (r *RabbitMQ) Kill() error { return r.server.Kill() }

// Wipe deletes a killed broker's data, so that it starts again with no queues or messages.
func (r *RabbitMQ) Wipe() error {
	if r.server.Alive() {
		return errRunning
	}
	return os.RemoveAll(r.file("data"))
}

// Close stops the broker and removes its files; for a node of a Cluster, those of all nodes. Later
// calls do nothing.
func (r *RabbitMQ) Close() error { return r.box.Close() }

// Ctl runs rabbitmqctl against the broker and returns its output.
func (r *RabbitMQ) Ctl(ctx context.Context, args ...string) (string, error) {
	return r.box.run(ctx, r.env(), r.install.program("rabbitmqctl"), append([]string{"--quiet"}, args...)...)
}

// SetMemoryAlarm raises or clears the memory alarm, which blocks connections that publish.
// Clearing it leaves the memory limit at 60% of the machine's.
func (r *RabbitMQ) SetMemoryAlarm(ctx context.Context, on bool) error {
	limit := []string{"set_vm_memory_high_watermark", "0.6"}
	if on {
		limit = []string{"set_vm_memory_high_watermark", "absolute", "1"}
	}
	if _, err := r.Ctl(ctx, limit...); err != nil {
		return err
	}
	return r.await(ctx, "lists:keymember({resource_limit, memory, node()}, 1, rabbit_alarm:get_alarms()).", strconv.FormatBool(on))
}

// await waits until an Erlang expression, evaluated on the node, prints as want.
func (r *RabbitMQ) await(ctx context.Context, expression, want string) error {
	return poll(ctx, func(ctx context.Context) error {
		got, err := r.Ctl(ctx, "eval", expression)
		if err == nil && got != want {
			return fmt.Errorf("%s is %s, not %s", expression, got, want)
		}
		return err
	})
}
