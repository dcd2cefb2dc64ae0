# A Sidekiq job that keeps the ledger which ledger.go describes.
require "sidekiq"

Redis.silence_deprecations = true

class Job
  include Sidekiq::Worker

  def perform(name, seconds)
    ledger = Redis.new(host: ENV.fetch("LEDGER_HOST"), read_timeout: 0)
    key = ENV.fetch("LEDGER_KEY")
    record = ->(event) { ledger.call("XADD", key, "*", "event", event, "job", name, "pod", ENV.fetch("HOSTNAME")) }

    record.call("started")
    return put_back_on_stop if name == "iterable"
    ledger.call("BLPOP", "#{key}:#{name}", seconds)
    "x" * 2**30 if name == "hog" # more than a pod with a memory limit has
    record.call("finished")
  ensure
    ledger&.close
  end

  # What Sidekiq::IterableJob does between two steps, in later versions.
  def put_back_on_stop
    sleep 0.2 until Sidekiq::CLI.instance.launcher.stopping?
    self.class.set(queue: ENV.fetch("QUEUE")).perform_async("iterable", 0)
  end
end
