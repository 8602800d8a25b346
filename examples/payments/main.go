// Command payments bills invoices on one machine: SQLite, no broker, and a job that calls a payment
// API. docs/backup.md says what its restore forgets.
//
//	payments provider &               # a stand-in for the payment API
//	payments run &
//	payments bill inv-1 ada 1999
//	payments backup monday.db         # while it runs
//	payments restore monday.db        # once it has stopped
//	onceward status --database payments.db
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/onceward/onceward/sqlite"
)

func main() {
	path := flag.String("database", "payments.db", "the SQLite `file`")
	api := flag.String("api", "http://"+providerAddress, "the payment API's `URL`")
	flag.Parse()
	if err := command(*path, *api, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func command(path, api string, args []string) error {
	is := func(name string, arguments int) bool { return len(args) == 1+arguments && args[0] == name }
	if is("provider", 0) {
		return http.ListenAndServe(providerAddress, newProvider())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if is("restore", 1) {
		kept, err := sqlite.Restore(ctx, args[1], path)
		if kept != "" {
			fmt.Println("The old database is now", kept)
		}
		return err
	}

	b, err := openBilling(ctx, path, api)
	if err != nil {
		return err
	}
	defer b.store.Close()
	switch {
	case is("run", 0):
		return b.app.Run(ctx)
	case is("backup", 1):
		return b.store.Backup(ctx, args[1])
	case is("bill", 3):
		cents, err := strconv.ParseInt(args[3], 10, 64)
		if err != nil {
			return err
		}
		return b.bill(ctx, invoice{ID: args[1], Customer: args[2], Cents: cents})
	}
	return errors.New("usage: payments provider | run | bill INVOICE CUSTOMER CENTS | backup FILE | restore FILE")
}
