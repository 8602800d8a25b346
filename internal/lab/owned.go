package lab

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"

	"github.com/onceward/onceward/internal/child"
	"github.com/onceward/onceward/internal/faultnet"
	"github.com/onceward/onceward/internal/servers"
)

// owned is what a run has started for itself, and may break.
type owned struct {
	rabbit           *servers.RabbitMQ
	cluster          *servers.Cluster
	primary, standby *servers.Postgres
	// address is where every client finds the primary, before and after a failover.
	address *faultnet.Proxy
	disk    string
}

func (s *stage) brokerURLs() (urls []string) {
	var err error
	switch s.owns {
	case ownBroker:
		s.rabbit, err = servers.StartRabbitMQ(s.ctx, servers.RabbitMQOptions{})
		s.must(err)
		s.atEnd(s.rabbit.Close)
		return []string{s.rabbit.URL()}
	case ownCluster:
		s.progress.Say("starting three RabbitMQ nodes")
		s.cluster, err = servers.StartCluster(s.ctx, servers.RabbitMQOptions{})
		s.must(err)
		s.atEnd(s.cluster.Close)
		for _, node := range s.cluster.Nodes {
			urls = append(urls, node.URL())
		}
		return urls
	}
	return []string{s.site.broker.url}
}

func (s *stage) databaseURL() string {
	if s.owns == ownDisk {
		s.mountDisk()
	}
	switch {
	case s.site.Database != "":
		return s.site.Database
	case s.database == onSQLite && s.disk != "":
		return s.disk + "/lab.db"
	case s.database == onSQLite:
		return s.box.Path("lab.db")
	case !s.owns.database():
		return s.site.postgres.url
	}
	var err error
	s.primary, err = servers.StartPostgres(s.ctx, servers.PostgresOptions{Dir: s.disk})
	s.must(err)
	s.atEnd(s.primary.Close)
	if s.owns != ownStandby {
		return s.primary.URL()
	}
	s.standby, err = s.primary.StartStandby(s.ctx)
	s.must(err)
	s.atEnd(s.standby.Close)
	s.address = s.proxy(s.primary.URL(), "")
	return s.address.URL()
}

// mountScript keeps a small file system at $1 until SIGTERM, which also comes if the lab is killed.
const mountScript = `
trap 'umount -l "$1"; exit' TERM
mount -t tmpfs -o size=128m,mode=1777 onceward-lab "$1" || exit
echo mounted
while :; do sleep 3600 & wait; done
`

func (s *stage) mountDisk() {
	box := s.sandbox("TERM")
	s.disk = box.Path("disk")
	// PostgreSQL may run as another user.
	s.must(errors.Join(os.Chmod(box.Path(), 0o711), os.Mkdir(s.disk, 0o755)))
	keeper, err := box.Start(child.Command{Program: "/bin/sh", Args: []string{"-c", mountScript, "onceward-disk", s.disk}})
	s.must(err)
	s.atEnd(func() error {
		_ = keeper.Terminate() // it has ended if it could not mount
		_, err := keeper.Wait(context.Background())
		return err
	})
	s.await("the disk is mounted", func() bool { return !keeper.Alive() || strings.HasSuffix(keeper.Output(), "mounted\n") })
	if !keeper.Alive() {
		reason, _, _ := strings.Cut(strings.ReplaceAll(keeper.Output(), s.disk, "DIR"), "\n")
		s.skip("a small disk needs the right to mount a tmpfs: " + reason)
	}
}

// fillDisk takes every free block, until the returned function gives them back.
func (s *stage) fillDisk() (free func()) {
	ballast, err := os.Create(s.disk + "/ballast")
	s.must(err)
	defer ballast.Close()
	s.fault("the disk is filled", func() {
		for block := make([]byte, 1<<20); err == nil; {
			_, err = ballast.Write(block)
		}
	})
	if !errors.Is(err, syscall.ENOSPC) {
		s.must(err)
	}
	return func() { s.repair("space is freed", func() { s.must(os.Remove(ballast.Name())) }) }
}
