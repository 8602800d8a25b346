package lab

import "slices"

// A Scenario is one way of breaking things.
type Scenario struct {
	Name, Group, Title string
	// Quick scenarios need no server of their own and take seconds.
	Quick bool

	story string
	// databases are both, if there are none.
	databases []databaseKind
	queues    []queueKind
	owns      ownership
	// maxKills is the most of --trials that it takes. It is zero if there are no random kills.
	maxKills int
	// ordered gives the queue of messages a single active consumer.
	ordered bool
	// mustFail is the assertion that a control has to fail.
	mustFail string
	script   func(*stage)
}

// Scenarios lists every scenario, in the order in which they run.
func Scenarios() []*Scenario {
	return slices.Concat(
		group("Baseline", baseline), group("Stored jobs", storedJobs), group("Keys", keys),
		group("Controls that must fail", controls), group("Processes", processes),
		group("Network", network), group("Servers and disks", serverFaults))
}

func group(name string, scenarios []Scenario) (all []*Scenario) {
	for _, s := range scenarios {
		s.Group = name
		all = append(all, &s)
	}
	return all
}

type variant struct {
	database databaseKind
	queue    queueKind
}

type databaseKind string

const (
	onSQLite   databaseKind = "sqlite"
	onPostgres databaseKind = "postgres"
)

type queueKind string

const (
	classic  queueKind = "classic"
	quorum   queueKind = "quorum"
	noBroker queueKind = "no-broker"
	// whichever is quorum if there is a broker, and noBroker if there is none.
	whichever queueKind = "whichever"
)

var (
	sqliteOnly   = []databaseKind{onSQLite}
	postgresOnly = []databaseKind{onPostgres}

	bothQueues     = []queueKind{classic, quorum}
	quorumOnly     = []queueKind{quorum}
	withAndWithout = []queueKind{quorum, noBroker}
	anyQueue       = []queueKind{whichever}
)

// ownership is what a run starts for itself, because it is going to break it.
type ownership int

const (
	ownNothing ownership = iota
	ownBroker
	ownCluster
	ownDatabase
	ownStandby // a database, and its synchronous standby
	ownDisk    // a database, on a small disk
)

func (o ownership) broker() bool   { return o == ownBroker || o == ownCluster }
func (o ownership) database() bool { return o >= ownDatabase }
