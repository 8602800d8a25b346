// Package onceward makes a message or a job change the database exactly once, however often it is
// delivered and wherever a process dies.
//
// Open a store with package postgres or sqlite, make an [App] with [New], give each job type a
// handler with [Handle], and call [App.Run]. Jobs come from [Type.Submit], from a RabbitMQ queue
// through [Type.Consume], over HTTP through package httpapi, or from SQL.
//
// A job is identified by its tenant, type and key. Its handler may run more than once, but what the
// handler queues on its [Job] commits once, together with the job's key. Anything else that a handler
// does, such as an HTTP call, happens at least once: pass [Job.ID] on so that the receiver can tell.
package onceward
