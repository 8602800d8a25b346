-- name: MarkProcessed :execrows
INSERT INTO processed_messages (message_id) VALUES ($1) ON CONFLICT DO NOTHING;

-- name: Credit :one
UPDATE accounts SET balance = balance + @amount WHERE id = @account RETURNING balance;
