package servers

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const clusterSize = 3

// Cluster is a private RabbitMQ cluster of three nodes.
type Cluster struct {
	// Nodes are killed and started one by one. A node's Start may wait for its peers, so when more
	// than one is down use Cluster.Start.
	Nodes []*RabbitMQ
}

// StartCluster starts a new cluster and waits until every node has joined.
func StartCluster(ctx context.Context, options RabbitMQOptions) (*Cluster, error) {
	nodes, err := startNodes(ctx, clusterSize, options)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Nodes: nodes}
	if err := c.awaitMembers(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Start starts the nodes that are down and waits until every node has joined.
func (c *Cluster) Start(ctx context.Context) error {
	if err := startTogether(ctx, c.Nodes); err != nil {
		return err
	}
	return c.awaitMembers(ctx)
}

func (c *Cluster) awaitMembers(ctx context.Context) error {
	return c.Nodes[0].await(ctx, "length(rabbit_nodes:all_running()).", strconv.Itoa(len(c.Nodes)))
}

// Leader returns the running node that leads a quorum queue, waiting out an election.
func (c *Cluster) Leader(ctx context.Context, queue string) (*RabbitMQ, error) {
	running := slices.DeleteFunc(slices.Clone(c.Nodes), func(node *RabbitMQ) bool { return !node.server.Alive() })
	if len(running) <= len(c.Nodes)/2 {
		return nil, errors.New("no leader: most nodes are down")
	}
	// The queue's record can lag behind an election, so the Raft group itself is asked.
	expression := fmt.Sprintf(`
		case rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, base64:decode("%s"))) of
		{ok, Queue} -> case amqqueue:get_pid(Queue) of
			{Group, _} -> {ok, _, {_, Leader}} = ra:members({Group, node()}), Leader;
			_ -> none
			end;
		_ -> none
		end.`, base64.StdEncoding.EncodeToString([]byte(queue)))
	var leader *RabbitMQ
	err := poll(ctx, func(ctx context.Context) error {
		answer, err := running[0].Ctl(ctx, "eval", expression)
		if err != nil || answer == "none" {
			return err
		}
		i := slices.IndexFunc(running, func(node *RabbitMQ) bool { return node.name == strings.Trim(answer, "'") })
		if i < 0 {
			return fmt.Errorf("the leader %s is not running", answer)
		}
		leader = running[i]
		return nil
	})
	if err == nil && leader == nil {
		err = fmt.Errorf("there is no quorum queue %q", queue)
	}
	return leader, err
}

// Close stops all nodes and removes their files. Later calls do nothing.
func (c *Cluster) Close() error { return c.Nodes[0].Close() }

func clusterConfig(nodes []*RabbitMQ) []string {
	if len(nodes) == 1 {
		return nil
	}
	config := []string{"cluster_formation.peer_discovery_backend = classic_config"}
	for i, node := range nodes {
		config = append(config, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s", i+1, node.name))
	}
	return config
}

// startTogether starts the nodes that are down all at once, since each may wait for the others.
func startTogether(ctx context.Context, nodes []*RabbitMQ) error {
	errs := make([]error, len(nodes))
	var starting sync.WaitGroup
	for i, node := range nodes {
		if !node.server.Alive() {
			starting.Go(func() { errs[i] = node.Start(ctx) })
		}
	}
	starting.Wait()
	return errors.Join(errs...)
}
