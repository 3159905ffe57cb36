users: {key: id, by: range, bounds: [0, 10, 20], id: none, placed: "CONCAT('users_', INTERVAL(id, 0, 10, 20))"}
orders: {key: user_id, by: range, bounds: [0, 10, 20], placed: "CONCAT('orders_', GREATEST(INTERVAL(user_id, 0, 10, 20), 0))"}
invoices: {key: issued, by: range, bounds: ["2024-01-01", "2025-01-01"], placed: "CONCAT('invoices_', (issued >= '2024-01-01') + (issued >= '2025-01-01'))"}
