package adopt

import (
	"context"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/postgres"
)

// Account is a row of the table accounts.
type Account struct {
	ID      int64
	Balance int64
}

// CreditWithGORM is Credit for a service that uses GORM. The store is postgres.FromDB of orm's pool.
func CreditWithGORM(store *postgres.DBStore, orm *gorm.DB) Handler {
	return func(ctx context.Context, job *onceward.Job[Payment]) error {
		tx, err := store.Tx(ctx)
		if err != nil {
			return err
		}
		session := orm.WithContext(ctx)
		session.Statement.ConnPool = tx

		var account Account
		if err := session.Clauses(clause.Locking{Strength: "UPDATE"}).Take(&account, job.Payload.Account).Error; err != nil {
			return err
		}
		return session.Model(&account).Update("balance", account.Balance+job.Payload.Amount).Error
	}
}
