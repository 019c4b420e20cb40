//! Runs a small Llama-style chat model in-process, on the CPU. A crate of its own, because candle is heavy.

use std::path::Path;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::generation::LogitsProcessor;
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig};
use tokenizers::Tokenizer;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The weights are stored as BF16, which candle's CPU code runs five times slower.
const PRECISION: DType = DType::F32;

pub struct Model {
    llama: Llama,
    config: Config,
    tokenizer: Tokenizer,
}

pub struct Completion {
    pub text: String,
    pub tokens: usize,
    /// It stopped at `max_tokens`.
    pub cut_off: bool,
}

impl Model {
    /// Loads `config.json`, `tokenizer.json` and `model.safetensors` from a folder.
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let config: LlamaConfig = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)?;
        let config = config.into_config(false);
        let weights = std::fs::read(folder.join("model.safetensors"))?;
        let llama = Llama::load(VarBuilder::from_buffered_safetensors(weights, PRECISION, &Device::Cpu)?, &config)?;
        let mut tokenizer = Tokenizer::from_file(folder.join("tokenizer.json"))?;
        // A message that spells a special token must stay text.
        tokenizer.set_encode_special_tokens(true);
        Ok(Self { llama, config, tokenizer })
    }

    /// Encodes `(role, text)` pairs as ChatML, up to the start of the reply.
    pub fn encode(&self, messages: &[(&str, &str)]) -> Result<Vec<u32>, Error> {
        let start = self.special("<|im_start|>")?;
        let end = self.special("<|im_end|>")?;
        let text = |text: &str| Ok::<_, Error>(self.tokenizer.encode(text, false)?.get_ids().to_vec());
        let mut tokens = Vec::new();
        for (role, content) in messages {
            tokens.extend([vec![start], text(&format!("{role}\n{content}"))?, vec![end], text("\n")?].concat());
        }
        Ok([tokens, vec![start], text("assistant\n")?].concat())
    }

    /// Writes a reply until it ends, reaches `max_tokens` or `stops` accepts the text so far.
    /// Variation 0 is the likeliest reply; each other is a repeatable random sample.
    pub fn complete(
        &self,
        prompt: &[u32],
        max_tokens: usize,
        variation: u64,
        stops: impl Fn(&str) -> bool,
    ) -> Result<Completion, Error> {
        let end = self.special("<|im_end|>")?;
        let mut cache = Cache::new(true, PRECISION, &self.config, &Device::Cpu)?;
        let mut sampler = LogitsProcessor::new(variation, (variation > 0).then_some(0.8), Some(0.95));

        let mut input = prompt.to_vec();
        let mut position = 0;
        let mut reply = Vec::new();
        let mut text = String::new();
        while reply.len() < max_tokens && !stops(&text) {
            let batch = Tensor::new(&*input, &Device::Cpu)?.unsqueeze(0)?;
            let logits = self.llama.forward(&batch, position, &mut cache)?;
            let next = sampler.sample(&logits.squeeze(0)?)?;
            if next == end {
                break;
            }
            position += input.len();
            input = vec![next];
            reply.push(next);
            text = self.tokenizer.decode(&reply, true)?;
        }
        Ok(Completion { text, tokens: reply.len(), cut_off: reply.len() == max_tokens })
    }

    fn special(&self, token: &str) -> Result<u32, Error> {
        self.tokenizer
            .token_to_id(token)
            .ok_or_else(|| format!("the tokenizer has no {token}, so this is no ChatML model").into())
    }
}
