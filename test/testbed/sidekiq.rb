# The application that the tests' Sidekiq workers run.
require "json"

Sidekiq.configure_server { |config| config.redis = JSON.parse(ENV.fetch("REDIS_OPTIONS"), symbolize_names: true) }

# The two ways in which Sidekiq reads the wall clock.
CLOCK_ERROR = Float(ENV.fetch("CLOCK_ERROR", 0))
Time.singleton_class.prepend(Module.new do
  def now(...) = super(...) + CLOCK_ERROR
end)
Process.singleton_class.prepend(Module.new do
  def clock_gettime(clock, unit = :float_second)
    return super unless clock == Process::CLOCK_REALTIME

    time = super
    error = CLOCK_ERROR * {float_second: 1, second: 1, millisecond: 1000}.fetch(unit)
    time + (time.integer? ? error.round : error)
  end
end)

# As sidekiq-dynamic-queues does, take jobs from a queue that the heartbeat does not list.
unless ENV.fetch("UNANNOUNCED_QUEUE", "").empty?
  require "sidekiq/fetch"
  Sidekiq::BasicFetch.prepend(Module.new do
    def queues_cmd = ["queue:#{ENV.fetch("UNANNOUNCED_QUEUE")}", *super]
  end)
end

if ENV["TAKES_NOTHING"] == "true"
  require "sidekiq/fetch"
  Sidekiq::BasicFetch.prepend(Module.new do
    def retrieve_work = sleep(0.5) && nil
  end)
end

if ENV.key?("CRON_RUBYLIB")
  $LOAD_PATH.concat(File.read(ENV.fetch("CRON_RUBYLIB")).split(":"))
  # It asks RubyGems for this version, and Debian's packages are loaded without that.
  Gem.loaded_specs["redis"] = Gem::Specification.new("redis", Redis::VERSION)
  require "sidekiq-cron"
  Sidekiq.options[:cron_poll_interval] = 2
end

# Keeps its records in files, which outlast any trouble with Redis.
class TestJob
  include Sidekiq::Worker

  def perform(path, seconds, fails)
    File.write("#{path}.started", "#{ENV.fetch("DYNO")}\n", mode: "a")
    raise "failing as asked" if fails

    if seconds.positive?
      sleep seconds
    else
      sleep 0.1 until File.exist?("#{path}.released")
    end
    File.write("#{path}.finished", "#{ENV.fetch("DYNO")}\n", mode: "a")
  end

  # An hour, so that a test decides when the retry is due.
  sidekiq_retry_in { 3600 }
end
