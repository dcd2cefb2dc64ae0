# Hides Sidekiq's command line from the manifest, as an image's own entrypoint does.
exec sidekiq -r /app/sidekiq.rb -e production -q "$QUEUE" -c "$CONCURRENCY" -t 2
