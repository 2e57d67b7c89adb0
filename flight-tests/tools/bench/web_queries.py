"""What an analyst asks of `hits`. Each query orders its rows completely, so it has one right answer.

A window's result is totalled, so that the time is the engine's and not that of moving ten million rows.
"""

QUERIES = {
    "count, filtered": "SELECT count(*) FROM hits WHERE campaign_id <> 0",
    "min, max, count": """
        SELECT min(event_time), max(event_time), min(load_ms), max(load_ms), count(revenue), count(*)
        FROM hits""",
    "totals": "SELECT sum(load_ms), avg(screen_width), sum(revenue) FROM hits",
    "one user": """
        SELECT hit_id, event_time, url FROM hits
        WHERE user_id = (SELECT user_id FROM hits WHERE hit_id = 4321) ORDER BY hit_id LIMIT 100""",
    "distinct users": "SELECT count(DISTINCT user_id) FROM hits",
    "distinct phrases": "SELECT count(DISTINCT search_phrase) FROM hits",
    "distinct by country": """
        SELECT country, count(DISTINCT user_id) AS users FROM hits GROUP BY country ORDER BY country""",
    "distinct and totals": """
        SELECT region_id, count(*) AS views, avg(load_ms), count(DISTINCT user_id), count(DISTINCT site_id)
        FROM hits GROUP BY region_id ORDER BY views DESC, region_id LIMIT 10""",
    "distinct by phone": """
        SELECT phone_model, count(DISTINCT user_id) AS users FROM hits WHERE phone_model <> ''
        GROUP BY phone_model ORDER BY users DESC, phone_model LIMIT 10""",
    "group by codes": """
        SELECT browser_id, status, is_refresh, count(*), max(load_ms) FROM hits
        GROUP BY browser_id, status, is_refresh ORDER BY browser_id, status, is_refresh""",
    "group by user": """
        SELECT user_id, count(*) AS views FROM hits GROUP BY user_id ORDER BY views DESC, user_id LIMIT 10""",
    "group by phrase": """
        SELECT search_phrase, count(*) AS views FROM hits WHERE search_phrase <> ''
        GROUP BY search_phrase ORDER BY views DESC, search_phrase LIMIT 10""",
    "group by user, phrase": """
        SELECT user_id, search_phrase, count(*) AS views FROM hits
        GROUP BY user_id, search_phrase ORDER BY views DESC, user_id, search_phrase LIMIT 10""",
    "group by address, site": """
        SELECT client_ip, site_id, count(*) AS views, avg(load_ms) FROM hits
        GROUP BY client_ip, site_id ORDER BY views DESC, client_ip, site_id LIMIT 10""",
    "group by URL": "SELECT url, count(*) AS views FROM hits GROUP BY url ORDER BY views DESC, url LIMIT 10",
    "one site's titles": """
        SELECT title, count(*) AS views FROM hits
        WHERE site_id = 7 AND event_date BETWEEN DATE '2025-03-10' AND DATE '2025-03-16'
          AND NOT is_refresh AND title <> ''
        GROUP BY title ORDER BY views DESC, title LIMIT 10""",
    "LIKE, count": "SELECT count(*) FROM hits WHERE url LIKE '%weather%'",
    "LIKE, group": """
        SELECT search_phrase, min(url), count(*) AS views FROM hits
        WHERE title LIKE '%recipe%' AND url NOT LIKE '%/shop/%' AND search_phrase <> ''
        GROUP BY search_phrase ORDER BY views DESC, search_phrase LIMIT 10""",
    "LIKE, whole rows": "SELECT * FROM hits WHERE url LIKE '%ticket%' ORDER BY event_time, hit_id LIMIT 10",
    "length of text": """
        SELECT site_id, avg(length(title)) AS letters, count(*) FROM hits WHERE title <> ''
        GROUP BY site_id HAVING count(*) > 100 ORDER BY letters DESC, site_id LIMIT 25""",
    "referring hosts": """
        SELECT split_part(referrer, '/', 3) AS host, count(*) AS views FROM hits WHERE referrer <> ''
        GROUP BY host ORDER BY views DESC, host LIMIT 25""",
    "six hours by minute": """
        SELECT date_trunc('minute', event_time) AS moment, count(*), avg(load_ms) FROM hits
        WHERE event_time >= TIMESTAMP '2025-03-14 06:00:00' AND event_time < TIMESTAMP '2025-03-14 12:00:00'
        GROUP BY moment ORDER BY moment""",
    "month by day": """
        SELECT event_date, count(*), sum(CASE WHEN status >= 400 THEN 1 ELSE 0 END), sum(revenue) FROM hits
        GROUP BY event_date ORDER BY event_date""",
    "first searches": """
        SELECT event_time, search_phrase FROM hits WHERE search_phrase <> ''
        ORDER BY event_time, hit_id LIMIT 10""",
    "latest hits": "SELECT event_time, user_id, url FROM hits ORDER BY event_time DESC, hit_id DESC LIMIT 10",
    "row_number by user": """
        SELECT least(place, 10) AS step, count(*), avg(load_ms) FROM (
            SELECT load_ms, row_number() OVER (PARTITION BY user_id ORDER BY event_time, hit_id) AS place
            FROM hits) AS numbered
        GROUP BY step ORDER BY step""",
    "top 3 of each site": """
        SELECT site_id, place, hit_id, load_ms FROM (
            SELECT site_id, hit_id, load_ms,
                   row_number() OVER (PARTITION BY site_id ORDER BY load_ms DESC, hit_id) AS place
            FROM hits) AS ranked
        WHERE place <= 3 ORDER BY site_id, place""",
    "lag by site": """
        SELECT count(change), sum(abs(change)) FROM (
            SELECT load_ms - lag(load_ms) OVER (PARTITION BY site_id ORDER BY event_time, hit_id) AS change
            FROM hits) AS changes""",
}
