package lab

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/evidence"
	"github.com/onceward/onceward/internal/lab/worker"
)

// The counts of the random kills that make the headline.
const (
	countKills      = "random kills"
	countTelling    = "kills with work in flight"
	countOperations = "operations"
)

const method = "The real engine ran in child processes against real servers. After each run the lab counted the rows of an effect table " +
	"that has no unique constraint, and the messages left in the broker. Losses and duplicates never come from the engine's own counters. " +
	"The controls are workers with a deliberate mistake: “caught” means that the same judge found it."

var notTested = []string{
	"Power loss and kernel crashes. A killed process leaves its writes in the page cache, so nothing here shows that a disk honours fsync.",
	"Disks that corrupt data, and a failing fsync.",
	"Failover to an asynchronous standby, which can lose commits.",
	"Network partitions between broker nodes, and the loss of most of them.",
	"Clock jumps, and processes on more than one machine.",
	"Events sent through the outbox, and submissions from SQL.",
	"Your handlers. What one does outside the database happens at least once.",
	"Speed. These runs stop and wait on purpose, so they report no throughput.",
}

func (site *site) summary(records []evidence.Record) evidence.Summary {
	s := evidence.Summary{
		Title: "Onceward crash lab", Method: method, Command: site.command(),
		Versions: site.versions, Settings: site.settings, NotTested: notTested,
	}
	if names := unchosen(records); names != nil {
		s.NotTested = append([]string{"The scenarios that were not chosen: " + strings.Join(names, ", ") + "."}, notTested...)
	}
	addBuild(s.Versions)
	s.Settings["seed"], s.Settings["trials"] = fmt.Sprint(site.Seed), fmt.Sprint(site.Trials)
	s.Settings["database"] = cmp.Or(site.Database, "private")
	s.Settings["broker"] = cmp.Or(site.Broker, site.broker.absence, "private")
	s.Settings["messages"] = "persistent and confirmed, on durable queues; x-delivery-limit of quorum queues: " + humanize.Comma(deliveryLimit)
	s.Settings["heartbeat"] = fmt.Sprintf("%s in rigged workers, the default in serve and in live-kills", worker.Beat)
	s.Totals, s.Findings = headline(records)
	return s
}

func unchosen(records []evidence.Record) (names []string) {
	for _, s := range Scenarios() {
		if !slices.ContainsFunc(records, func(r evidence.Record) bool { return r.Scenario == s.Name }) {
			names = append(names, s.Name)
		}
	}
	return names
}

func (site *site) command() string {
	words := []string{"onceward lab run --out DIR", fmt.Sprint("--seed ", site.Seed), fmt.Sprint("--trials ", site.Trials)}
	for _, flag := range [][2]string{{"--database", site.Database}, {"--broker", site.Broker}} {
		if flag[1] != "" {
			words = append(words, flag[0], cli.Quote(evidence.Redact(flag[1])))
		}
	}
	if site.Quick {
		words = append(words, "--quick")
	}
	return strings.Join(append(words, site.Scenarios...), " ")
}

func addBuild(versions map[string]string) {
	versions["Go"] = runtime.Version()
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return
	}
	versions["Onceward"] = build.Main.Version
	for _, module := range build.Deps {
		if slices.Contains([]string{"github.com/jackc/pgx/v5", "github.com/rabbitmq/amqp091-go", "modernc.org/sqlite"}, module.Path) {
			versions[module.Path] = module.Version
		}
	}
}

// headline adds up the random kills that were judged. It claims a bound only if every run of them held.
func headline(records []evidence.Record) (totals []evidence.Total, findings []string) {
	sum, held := map[string]int64{}, true
	for _, r := range records {
		if r.Scenario != randomKillsName || r.Verdict == evidence.NotRun {
			continue
		}
		held = held && r.Verdict == evidence.Held
		if _, judged := r.Counts[lost]; judged {
			for what, n := range r.Counts {
				sum[what] += n
			}
		}
	}
	if len(sum) == 0 {
		return nil, nil
	}
	for _, what := range []string{countKills, countTelling, countOperations, lost, doubled} {
		totals = append(totals, evidence.Total{What: what, Count: sum[what]})
	}
	if held && sum[countTelling] > 0 {
		findings = []string{fmt.Sprintf("With 95%% confidence, a kill with work in flight loses or doubles something less than %.2f%% of the time. "+
			"Per operation the bound is %.1f in a million, at this rate of kills; operations that share a kill are not independent, so trust the first figure.",
			100*bound(sum[countTelling]), 1e6*bound(sum[countOperations]))}
	}
	return totals, findings
}

// bound is the failure rate at which this many independent trials would all pass one time in twenty.
func bound(trials int64) float64 { return -math.Expm1(math.Log(0.05) / float64(trials)) }
