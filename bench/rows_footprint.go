package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	peakMemory  = "peak resident memory"
	bytesPerKey = "storage for a key"
	idleCPU     = "CPU"
)

// footprintRows read /proc, so they run on Linux only.
func footprintRows() []row {
	return []row{
		{
			name: "slow/million", title: "Draining a million messages", measure: measureFootprint,
			count: 1_000_000, rounds: 1, limit: 10 * time.Minute,
			figures:    append([]figure{atMost(peakMemory, " MB", 150), atMost(bytesPerKey, " bytes", 250)}, faster(0, 0)...),
			contenders: []contender{library(oncewardConsume, 0)},
		},
		{
			name: "slow/large", title: "Draining 1 GiB in 256 KiB payloads", work: work{NoteBytes: 256 << 10},
			measure: measureFootprint, count: 4096, rounds: 1, limit: 5 * time.Minute,
			figures:    []figure{atMost(peakMemory, " MB", 0)},
			contenders: []contender{library(oncewardConsume, 0)},
		},
		{
			name: "slow/idle", title: "Idle, with PostgreSQL and RabbitMQ", measure: measureIdle, count: 1, rounds: 1,
			figures: []figure{atMost(idleCPU, "% of a core", 1)}, contenders: []contender{serve(0)},
		},
	}
}

func measureFootprint(ctx context.Context, t *trial) (sample, error) {
	if _, err := t.startOnBacklog(ctx); err != nil {
		return nil, err
	}
	if err := t.awaitWork(ctx); err != nil {
		return nil, err
	}
	peak, err := t.processes[0].peakMegabytes()
	if err != nil {
		return nil, err
	}
	effects, err := t.stopAndVerify(ctx)
	if err != nil {
		return nil, err
	}
	var stored float64
	err = t.db.QueryRowContext(ctx, `SELECT sum(pg_total_relation_size(relid))::float8 FROM pg_stat_user_tables
		WHERE schemaname = 'onceward'`).Scan(&stored)
	got := rates(effects, t.Count)
	got[peakMemory], got[bytesPerKey] = peak, stored/float64(t.Count)
	return got, err
}

// measureIdle watches a process that has done a little work and then has none.
func measureIdle(ctx context.Context, t *trial) (sample, error) {
	if _, err := t.startOnBacklog(ctx); err != nil {
		return nil, err
	}
	if err := t.awaitWork(ctx); err != nil {
		return nil, err
	}
	window := max(time.Second, time.Duration(t.bench.scale*float64(10*time.Second)))
	var used [2]time.Duration
	for i, pause := range []time.Duration{window / 10, window} {
		err := sleep(ctx, pause)
		if err == nil {
			used[i], err = t.processes[0].cpuTime()
		}
		if err != nil {
			return nil, err
		}
	}
	_, err := t.stopAndVerify(ctx)
	return sample{idleCPU: 100 * float64(used[1]-used[0]) / float64(window)}, err
}

// peakMegabytes does not use getrusage, whose peak includes the parent's at the time of the fork.
func (p *process) peakMegabytes() (float64, error) {
	status := fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(procField(status, "VmHWM"), " kB"), 64)
	if err != nil {
		return 0, fmt.Errorf("%s gives no VmHWM", status)
	}
	return kibibytes * 1024 / 1e6, nil
}

func (p *process) cpuTime() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	const userTime, tick = 13, 10 * time.Millisecond
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[userTime:], " "), &user, &system)
	return (user + system) * tick, err
}
