//! The embedded model: downloaded on first use, and run on a thread of its own.

use std::cell::OnceCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::wire::Draft;
use super::{Failure, Model, Request, http};
use crate::config::Weights;
use crate::cost::Usage;
use crate::error::{Error, Result};
use crate::progress::{Progress, Update};
use crate::transcript::{Event, Reply};

const DOWNLOAD_LIMIT: u64 = 16 << 30;

/// What the SmolLM2 models were trained to see when there is no other.
const SYSTEM: &str = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";

pub type Loaded = OnceCell<Arc<piecework_embedded::Model>>;

pub async fn complete(
    model: &Model,
    request: &Request<'_>,
    max_output: u64,
    draft: &mut Draft,
    progress: &Progress,
) -> Result<Reply, Failure> {
    draft.was_refused = true;
    let loaded = load(model, progress).await?;

    let mut messages = vec![("system", if request.system.is_empty() { SYSTEM } else { request.system })];
    for event in request.events {
        match event {
            Event::Prompt { text } => messages.push(("user", text)),
            Event::Reply(reply) => messages.push(("assistant", &reply.text)),
            _ => {}
        }
    }
    let prompt = loaded.encode(&messages).map_err(|error| damaged(model, &error))?;
    let prompt_tokens = prompt.len() as u64;
    if prompt_tokens + max_output > model.context() {
        return Err(Failure::TooLong);
    }

    draft.was_refused = false;
    let variation = request.variation;
    // After its code block, so small a model only rambles.
    let has_closed_fence = |text: &str| text.matches("```").count() >= 2;
    let write = move |abandoned: &dyn Fn() -> bool| {
        loaded.complete(&prompt, max_output as usize, variation, |text| abandoned() || has_closed_fence(text))
    };
    let completion = on_thread(write).await.map_err(|error| damaged(model, &error))?;
    draft.usage = Some(Usage::from_total(prompt_tokens, 0, 0, completion.tokens as u64, 0));
    draft.set_finish_reason(if completion.cut_off { "length" } else { "stop" });
    Ok(Reply { text: super::strip_reasoning(&completion.text), cut_off: completion.cut_off, ..Reply::default() })
}

async fn load(model: &Model, progress: &Progress) -> Result<Arc<piecework_embedded::Model>> {
    if let Some(loaded) = model.loaded.get() {
        return Ok(loaded.clone());
    }
    let folder = download(model, model.spec.weights.as_ref().expect("checked with the name"), progress).await?;
    progress(Update::Doing("loading the model".to_owned()));
    let loading = on_thread(move |_| piecework_embedded::Model::load(&folder));
    let loaded = loading.await.map_err(|error| damaged(model, &error))?;
    progress(Update::Doing("writing".to_owned()));
    Ok(model.loaded.get_or_init(|| Arc::new(loaded)).clone())
}

fn damaged(model: &Model, error: &piecework_embedded::Error) -> Error {
    model.fault(error).hint("Delete `models` in piecework's data folder.")
}

/// Runs `work` beside the job, and lets it ask whether anyone still waits for it.
async fn on_thread<T: Send + 'static>(
    work: impl FnOnce(&dyn Fn() -> bool) -> Result<T, piecework_embedded::Error> + Send + 'static,
) -> Result<T, piecework_embedded::Error> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let result = work(&|| sender.is_closed());
        let _ = sender.send(result);
    });
    receiver.await?
}

/// A file gets its name only once its checksum is right, so one that is there needs no second look.
async fn download(model: &Model, weights: &Weights, progress: &Progress) -> Result<PathBuf> {
    let folder = model.home.folder(Path::new("models").join(&weights.commit))?;
    for (name, sha256) in weights.sha256.iter().filter(|(name, _)| !folder.join(name).exists()) {
        let url = format!("{}/{}/resolve/{}/{name}", model.base_url.path, weights.repository, weights.commit);
        let failed = |cause: String| {
            model
                .fault(format!("{name} cannot be downloaded: {cause}"))
                .hint("Check the network, or set HF_ENDPOINT to a mirror.")
        };
        let broke = |error| failed(http::causes(&error));
        let mut response = http::client(&url, true)?.get(&url).send().await.map_err(broke)?;
        if !response.status().is_success() {
            return Err(failed(format!("HTTP {}", response.status())));
        }

        let total = response.content_length().unwrap_or(0);
        let mut done = 0;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        let mut hasher = Sha256::new();
        while done < DOWNLOAD_LIMIT
            && let Some(chunk) = response.chunk().await.map_err(broke)?
        {
            hasher.update(&chunk);
            file.write_all(&chunk)?;
            done += chunk.len() as u64;
            progress(Update::Download { name: name.clone(), done, total });
        }

        let checksum: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        if checksum != *sha256 {
            return Err(failed("its checksum is not the pinned one".to_owned()));
        }
        file.as_file().sync_data()?;
        file.persist(folder.join(name)).map_err(|error| Error::from(error.error))?;
    }
    Ok(folder)
}
