//! The six real coding agents, pointed at the scripted server, and what their tools are called.

use std::process::Command;

use serde_json::{Value, json};

use super::{KEY, Server, Turn, World, call, tools};

pub const AGENTS: [Agent; 6] = [Agent::Claude, Agent::Codex, Agent::Gemini, Agent::Dsh, Agent::Opencode, Agent::Omp];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    Dsh,
    Opencode,
    Omp,
}

impl Agent {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn model(self) -> &'static str {
        match self {
            Self::Claude => "claude-haiku-5-5",
            Self::Codex => "gpt-6-luna",
            Self::Gemini => "gemini-3.8-flash",
            Self::Dsh => "deepseek-v4-pro",
            Self::Opencode | Self::Omp => "mock/m2",
        }
    }

    pub fn worker(self) -> String {
        format!("{}:{}", self.name(), self.model())
    }

    pub fn run(self, command: &str) -> Turn {
        match self {
            Self::Claude => call("Bash", json!({"command": command})),
            Self::Codex => call("exec_command", json!({"cmd": command})),
            Self::Gemini => call("run_shell_command", json!({"command": command})),
            Self::Dsh | Self::Opencode => call("bash", json!({"command": command, "description": "Run it"})),
            Self::Omp => call("bash", json!({"command": command})),
        }
    }

    pub fn read(self, path: &str) -> Turn {
        match self {
            Self::Claude => call("Read", json!({"file_path": path})),
            Self::Codex => self.run(&format!("cat {path}")),
            Self::Gemini => call("read_file", json!({"file_path": path})),
            Self::Dsh => call("read", json!({"file_path": path})),
            Self::Opencode => call("read", json!({"filePath": path})),
            Self::Omp => call("read", json!({"path": path})),
        }
    }

    /// Some must have read a file before they may replace it.
    pub fn write(self, path: &str, content: &str) -> Turn {
        match self {
            Self::Claude => call("Write", json!({"file_path": path, "content": content})),
            Self::Codex => {
                let lines: String = content.lines().map(|line| format!("+{line}\n")).collect();
                let patch = format!("*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n");
                Turn::Calls(vec![("apply_patch".to_owned(), patch)])
            }
            Self::Gemini => call("write_file", json!({"file_path": path, "content": content})),
            Self::Dsh => call("write", json!({"file_path": path, "content": content})),
            Self::Opencode => call("write", json!({"filePath": path, "content": content})),
            Self::Omp => call("write", json!({"path": path, "content": content})),
        }
    }

    /// A call of one of piecework's tools, by a lead.
    pub fn delegates(self, arguments: Value) -> Turn {
        match self {
            Self::Claude | Self::Dsh => call("mcp__piecework__delegate", arguments),
            Self::Codex => Turn::Calls(vec![(
                "exec".to_owned(),
                format!("text(await tools.mcp__piecework__delegate({arguments}))"),
            )]),
            Self::Gemini => call("mcp_piecework_delegate", arguments),
            Self::Opencode => call("piecework_delegate", arguments),
            Self::Omp => self.write("xd://mcp__piecework_delegate", &arguments.to_string()),
        }
    }

    /// Its part of piecework's config: the key in `LAB_KEY`, the server and the prices of `lab:small`.
    pub fn config(self) -> String {
        let provider = match self {
            Self::Claude | Self::Gemini | Self::Dsh => "base_url = 'URL'",
            Self::Codex => "base_url = 'URL/v1'",
            Self::Opencode => "env = { OPENCODE_DISABLE_MODELS_FETCH = '1', npm_config_offline = 'true' }",
            Self::Omp => "",
        };
        format!(
            "[sources.{}]\nkey_env = 'LAB_KEY'\n{provider}\n[models.'{}']\nprice = {{ input = 1, cached = 0.1, output = 2 }}\n",
            self.name(),
            self.worker()
        )
    }
}

impl World {
    /// Puts the agents on the `PATH`, and gives those that take no `base_url` the server as their own provider.
    pub fn install_agents(&mut self) {
        let devices = std::fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(
            devices.matches(':').count(),
            1,
            "agents may have no network but loopback: use `scripts/test contract`"
        );
        self.set("PATH", &format!("{}:{}", tools().join("agents/bin").display(), self.env["PATH"]));
        self.point_agents_at(&self.server);
    }

    fn point_agents_at(&self, server: &Server) {
        let url = format!("{}/v1", server.url);
        let model = json!({"tool_call": true, "limit": {"context": 200_000, "output": 8000}});
        let options = json!({"baseURL": url, "apiKey": "{env:LAB_KEY}"});
        let provider =
            json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m1": model, "m2": model}});
        self.put(
            "../home/.config/opencode/opencode.json",
            json!({"model": "mock/m1", "provider": {"mock": provider}}).to_string(),
        );
        let models = ["m1", "m2"].map(|id| json!({"id": id, "contextWindow": 200_000, "maxTokens": 8000}));
        let provider = json!({"baseUrl": url, "apiKey": "LAB_KEY", "api": "openai-completions", "models": models});
        self.put("../home/.omp/agent/models.yml", json!({"providers": {"mock": provider}}).to_string());
        self.put("../home/.omp/agent/config.yml", "modelRoles:\n  default: mock/m1\n");
    }

    /// Gives the user's own agents a server of their own. Call it before `setup`.
    pub fn server_for_leads(&self) -> Server {
        let server = Server::start();
        self.point_agents_at(&server);
        let codex = "model_provider = 'mock'\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n\n[model_providers.mock]";
        self.put(
            "../home/.codex/config.toml",
            format!("{codex}\nname = 'mock'\nbase_url = '{}/v1'\nenv_key = 'LAB_KEY'\n", server.url),
        );
        let gemini = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}});
        self.put("../home/.gemini/settings.json", serde_json::to_string_pretty(&gemini).unwrap());
        self.put(
            "../home/.dsh/cordis.patch.yml",
            "- { id: session-title-llm, disabled: true }\n- { id: session-log-deepseek, disabled: true }\n",
        );
        server
    }

    /// The user's own agent, for one message.
    pub fn lead(&self, agent: Agent, server: &Server, message: &str) -> Command {
        let (arguments, key, url, switches): (&[&str], _, _, &[&str]) = match agent {
            Agent::Claude => (
                &["--allowedTools=Bash,Write", "-p"],
                "ANTHROPIC_API_KEY",
                "ANTHROPIC_BASE_URL",
                &["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"],
            ),
            Agent::Codex => {
                (&["exec", "-s", "danger-full-access", "-c", "approval_policy='never'"], "LAB_KEY", "UNUSED", &[])
            }
            Agent::Gemini => (
                &["-m", "gemini-3.8-flash", "--yolo", "-p"],
                "GEMINI_API_KEY",
                "GOOGLE_GEMINI_BASE_URL",
                &["GEMINI_CLI_TRUST_WORKSPACE"],
            ),
            Agent::Dsh => {
                (&["--profile", "headless"], "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL", &["DSH_TELEMETRY_DISABLED"])
            }
            Agent::Opencode => (
                &["run", "--title", "x"],
                "LAB_KEY",
                "UNUSED",
                &["OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH", "npm_config_offline"],
            ),
            Agent::Omp => (&["-p"], "LAB_KEY", "UNUSED", &[]),
        };
        let mut command = self.program(tools().join("agents/bin").join(agent.name()));
        command
            .args(arguments)
            .arg(message)
            .env(key, KEY)
            .env(url, &server.url)
            .envs(switches.iter().map(|name| (name, "true")));
        // omp would ask it for its models.
        command.env_remove("OLLAMA_HOST");
        command
    }

    /// The usual project, with `agent` as its only worker unless `extra` has a team.
    pub fn with_agent(agent: Agent, extra: &str, files: &[(&str, &str)]) -> Self {
        let mut world = Self::calc(files);
        world.install_agents();
        let team = if extra.contains("[team]") { "" } else { "[team]\nworkers = ['AGENT']" };
        world.configure(&format!("{extra}\n{team}\n{}", agent.config()).replace("AGENT", &agent.worker()));
        world
    }
}
