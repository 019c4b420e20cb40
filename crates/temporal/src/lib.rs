//! One workflow for each job, and one activity for each attempt. It is a crate of its own because Temporal's SDK is heavy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use temporalio_client::errors::{WorkflowGetResultError, WorkflowStartError};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Request, Status};
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, ConnectionOptions, NamespacedClient, RetryOptions, RetryPolicy,
    TlsOptions, Url, WorkflowCancelOptions, WorkflowGetResultOptions, WorkflowIdReusePolicy, WorkflowStartOptions,
    WorkflowTerminateOptions,
};
use temporalio_common::error::IncomingError;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, ApplicationFailure, Runtime, TimeoutType,
    Worker, WorkerOptions, WorkflowContext, WorkflowResult,
};

/// How many times a job is handed to a worker, which may be the same one each time.
const ATTEMPTS: u32 = 3;
/// A job that is called off hears of it with its next heartbeat.
const BEAT: Duration = Duration::from_millis(500);

/// A workflow's start, its first task and the request to cancel it.
const UNSEEN_EVENTS: usize = 3;
/// The termination details by which `submit` tells `drop_unseen` from an operator.
const UNSEEN_MARKER: &[u8] = b"piecework-unseen";

pub struct Settings {
    pub address: String,
    pub namespace: String,
    pub queue: String,
    pub api_key: Option<String>,
    pub tls: bool,
    /// In PEM, as is the client's certificate with its key.
    pub ca: Option<Vec<u8>>,
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    /// A worker that is silent for so long loses its job.
    pub heartbeat: Duration,
}

pub struct Link {
    client: Client,
    queue: String,
    heartbeat: Duration,
}

/// How a job's workflow ended. `calls` is the last report of the attempts that failed.
pub enum Outcome {
    Completed { result: String },
    Cancelled { calls: Vec<String> },
    AttemptsExhausted { cause: String, calls: Vec<String> },
}

/// An `Outcome` as Temporal stores it: the last attempt's result, or `None` if cancelled, and `calls`.
type WorkflowOutput = (Option<Result<String, String>>, Vec<String>);

pub enum Trouble {
    /// The job may still be under way.
    Unreachable(String),
    /// The workflow has ended without a report, so the job's cost is unknown.
    Failed(String),
}

/// A job as a worker gets it.
pub struct Errand {
    pub order: String,
    /// What the workers that had it before last reported.
    pub earlier: Vec<String>,
    /// It is set when the job is to stop.
    pub halt: Arc<AtomicBool>,
    report: Arc<Mutex<Vec<String>>>,
}

impl Errand {
    /// For the next worker, should this one be lost.
    pub fn report(&self, state: Vec<String>) {
        *self.report.lock().expect("no holder panics") = state;
    }
}

/// It runs on a thread of its own. After an error, another worker may try.
pub type Handler = Arc<dyn Fn(Errand) -> Result<String, String> + Send + Sync>;

struct Jobs(Handler);

#[activities]
impl Jobs {
    #[activity]
    async fn work(
        self: Arc<Self>,
        context: ActivityContext,
        input: (String, Vec<String>),
    ) -> Result<String, ActivityError> {
        let (order, earlier) = input;
        let halt = Arc::new(AtomicBool::new(false));
        let report = Arc::new(Mutex::new(earlier.clone()));
        let errand = Errand { order, earlier, halt: halt.clone(), report: report.clone() };
        let (done, mut ending) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().stack_size(8 << 20).spawn(move || done.send(self.0(errand)))?;
        loop {
            let ended = tokio::time::timeout(BEAT, &mut ending).await;
            let state = report.lock().expect("no holder panics").clone();
            context.record_heartbeat(state.clone()).await?;
            halt.store(context.is_cancelled(), Ordering::Relaxed);
            if let Ok(ended) = ended {
                let result = ended.unwrap_or_else(|_| Err("its worker panicked".to_owned()));
                return result.map_err(|message| ApplicationFailure::builder(message).details(state).build().into());
            }
        }
    }
}

#[workflow]
#[derive(Default)]
struct Piecework;

#[workflow_methods]
impl Piecework {
    /// Takes the order, and the seconds for the job and for a heartbeat.
    ///
    /// The workflow does the retries. With a retry policy, the server would discard the heartbeat details of a failed
    /// attempt, and so its cost, when the job is cancelled before the next attempt starts.
    #[run]
    async fn run(context: &mut WorkflowContext<Self>, input: (String, u64, u64)) -> WorkflowResult<WorkflowOutput> {
        let (order, seconds, heartbeat) = input;
        let mut calls: Vec<String> = Vec::new();
        let mut attempt = 1;
        while !context.cancellation_token().is_cancelled() {
            let options = ActivityOptions::with_start_to_close_timeout(Duration::from_secs(seconds))
                .heartbeat_timeout(Duration::from_secs(heartbeat))
                .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
                // So that a job that is called off still sends its bill.
                .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
                .build();
            let error = match context.execute_activity(Jobs::work, (order.clone(), calls.clone()), options).await {
                Ok(result) => return Ok((Some(Ok(result)), Vec::new())),
                Err(ActivityExecutionError::Cancelled(_)) => break,
                Err(error) => error,
            };
            let Some((cause, reported_calls)) = parse_failure(&error) else { return Err(error.into()) };
            calls = reported_calls.unwrap_or(calls);
            if attempt == ATTEMPTS {
                return Ok((Some(Err(cause)), calls));
            }
            // Cancellation ends the timer early.
            context.timer(Duration::from_secs(attempt.into())).await;
            attempt += 1;
        }
        Ok((None, calls))
    }
}

/// Returns why an attempt failed, and its last report if it sent any. Returns `None` for a failure that drops the
/// report, such as a payload over the size limit; a retry would then spend the same budget again.
fn parse_failure(error: &ActivityExecutionError) -> Option<(String, Option<Vec<String>>)> {
    match error.cause()? {
        IncomingError::Application(failure) => Some((failure.to_string(), Some(failure.details().ok()??))),
        IncomingError::Timeout(timeout) => {
            let cause = match timeout.timeout_type() {
                TimeoutType::Heartbeat => "its worker sent no heartbeat within `limits.lease`",
                _ => "its worker was still running long after the job's timeout",
            };
            Some((cause.to_owned(), timeout.last_heartbeat_details().ok()?))
        }
        _ => None,
    }
}

impl Link {
    pub async fn connect(settings: Settings) -> Result<Self, String> {
        let Settings { address, namespace, queue, api_key, tls, ca, identity, heartbeat } = settings;
        let scheme = if tls { "https" } else { "http" };
        let host = address.rsplit("://").next().unwrap_or_default();
        let target = Url::parse(&format!("{scheme}://{host}")).map_err(|error| error.to_string())?;
        let identity =
            identity.map(|(cert, key)| ClientTlsOptions::builder().client_cert(cert).client_private_key(key).build());
        let tls =
            tls.then(|| TlsOptions::builder().maybe_server_root_ca_cert(ca).maybe_client_tls_options(identity).build());
        let options = ConnectionOptions::new(target)
            .identity(format!("piecework-{}", std::process::id()))
            .connect_timeout(Duration::from_secs(10))
            // The default limit of 10 seconds counts from the start of a call, which a long poll outlasts. The number
            // of retries stays limited.
            .retry_options(RetryOptions::builder().max_elapsed_time(None).build())
            .maybe_tls_options(tls)
            .maybe_api_key(api_key)
            .build();
        let client = Client::connect(options, ClientOptions::new(namespace).build())
            .await
            .map_err(|error| root_cause(&error))?;
        Ok(Self { client, queue, heartbeat })
    }

    /// Starts the job of that name unless the server still knows it, and waits.
    pub async fn submit(&self, name: &str, order: String, limit: Duration) -> Result<Outcome, Trouble> {
        let options = WorkflowStartOptions::new(&self.queue, name)
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
            .build();
        let input = (order, limit.as_secs(), self.heartbeat.as_secs().max(2));
        match self.client.start_workflow(Piecework::run, input, options).await {
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => {}
            Err(error) => return Err(Trouble::Unreachable(root_cause(&error))),
        }
        match self.client.get_workflow_handle::<Piecework>(name).get_result(WorkflowGetResultOptions::default()).await {
            Ok((Some(Ok(result)), _)) => Ok(Outcome::Completed { result }),
            Ok((Some(Err(cause)), calls)) => Ok(Outcome::AttemptsExhausted { cause, calls }),
            Ok((None, calls)) => Ok(Outcome::Cancelled { calls }),
            Err(WorkflowGetResultError::Terminated { details })
                if details.raw().iter().any(|payload| payload.data == UNSEEN_MARKER) =>
            {
                Ok(Outcome::Cancelled { calls: Vec::new() })
            }
            Err(error @ WorkflowGetResultError::Rpc(_)) => Err(Trouble::Unreachable(root_cause(&error))),
            Err(error) => Err(Trouble::Failed(root_cause(&error))),
        }
    }

    /// A job that has ended meanwhile stays as it is.
    pub async fn cancel(&self, name: &str) {
        let _ = self.client.get_workflow_handle::<Piecework>(name).cancel(WorkflowCancelOptions::default()).await;
    }

    /// Ends a job that no worker has seen, since only a worker can answer a cancellation.
    pub async fn drop_unseen(&self, name: &str) {
        let workflow = self.client.get_workflow_handle::<Piecework>(name);
        let description = workflow.describe(Default::default()).await;
        if description.is_ok_and(|description| description.history_length() <= UNSEEN_EVENTS) {
            let options = WorkflowTerminateOptions::builder().details(UNSEEN_MARKER.into()).build();
            let _ = workflow.terminate(options).await;
        }
    }

    /// Whether any has asked for jobs lately.
    pub async fn has_workers(&self) -> Result<bool, String> {
        let request = DescribeTaskQueueRequest {
            namespace: self.client.namespace(),
            task_queue: Some(TaskQueue { name: self.queue.clone(), ..TaskQueue::default() }),
            ..DescribeTaskQueueRequest::default()
        };
        let reply = self.client.clone().describe_task_queue(Request::new(request)).await;
        reply.map(|reply| !reply.into_inner().pollers.is_empty()).map_err(|status| root_cause(&status))
    }

    pub async fn serve(&self, at_once: usize, handler: Handler, stop: impl Future) -> Result<(), String> {
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(|error| root_cause(&error))?;
        let slots = FixedSizeSlotSupplier::new;
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots(at_once))
            .workflow_task_slot_supplier(slots(8))
            .local_activity_task_slot_supplier(slots(1))
            .nexus_task_slot_supplier(slots(1))
            .build();
        let options = WorkerOptions::new(&self.queue)
            .register_workflow::<Piecework>()
            .map_err(|error| root_cause(&error))?
            .register_activities(Jobs(handler))
            .tuner(tuner)
            // A workflow has few steps, and one that is cached on a lost worker would wait for it.
            .max_cached_workflows(0)
            .max_heartbeat_throttle_interval(2 * BEAT)
            .graceful_shutdown_period(Duration::from_millis(1))
            .build();
        let mut worker = Worker::new(&runtime, self.client.clone(), options).map_err(|error| root_cause(&error))?;
        let shut_down = worker.shutdown_handle();
        let mut running = std::pin::pin!(worker.run());
        let ended = tokio::select! {
            ended = &mut running => ended,
            _ = stop => {
                shut_down();
                running.await
            }
        };
        ended.map_err(|error| root_cause(&error))
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    match (error.source(), error.downcast_ref::<Status>()) {
        (Some(source), _) => root_cause(source),
        (None, Some(status)) => status.message().to_owned(),
        (None, None) => error.to_string(),
    }
}
