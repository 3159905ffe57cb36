events: {key: at, by: time, period: month, placed: "CONCAT('events_', IF(at > '0001-01-01', DATE_FORMAT(at, '%Y%m'), '000000'))"}
visits: {key: at, by: time, period: day, zone: Asia/Tokyo, name: "visits_%Y_%m_%d", placed: "DATE_FORMAT(TIMESTAMP'1970-01-01 09:00:00' + INTERVAL UNIX_TIMESTAMP(at) SECOND, 'visits_%Y_%m_%d')"}
logins: {key: at, by: time, period: year, placed: "DATE_FORMAT(DATE'1970-01-01' + INTERVAL at SECOND, 'logins_%Y')"}
