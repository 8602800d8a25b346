//go:build cluster

package servers_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/internal/servers"
)

// Three brokers are too slow for every run: go test -tags cluster -run Cluster ./internal/servers
func TestClusterElectsANewLeader(t *testing.T) {
	const queue = `a "quorum" queue é`
	cluster, err := servers.StartCluster(t.Context(), servers.RabbitMQOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, cluster.Close()) })
	if _, err := cluster.Leader(t.Context(), queue); err == nil {
		t.Error("a missing queue has a leader")
	}
	_, ch := channel(t, cluster.Nodes[1].URL())
	must(ch.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum"}))
	check(t, ch.Confirm(false))
	if !must(ch.PublishWithDeferredConfirm("", queue, true, false, amqp.Publishing{Body: []byte("kept")})).Wait() {
		t.Fatal("the message was not confirmed")
	}

	first := must(cluster.Leader(t.Context(), queue))
	if first != cluster.Nodes[1] {
		t.Error("the leader is not the node that declared the queue")
	}
	check(t, first.Kill())
	second := must(cluster.Leader(t.Context(), queue))
	_, ch = channel(t, second.URL())
	if message, _, err := ch.Get(queue, true); err != nil || string(message.Body) != "kept" {
		t.Errorf("the new leader gave %q, %v", message.Body, err)
	}
	check(t, second.Kill())
	check(t, cluster.Start(t.Context()))
	must(cluster.Leader(t.Context(), queue))
}
