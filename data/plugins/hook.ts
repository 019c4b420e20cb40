// Written by `piecework setup --supervise`, which also removes it.
import { execFile } from "node:child_process";

const COMMAND: string = "piecework hook";

interface Answer {
  hookSpecificOutput?: { additionalContext: string };
  decision?: "block";
  reason?: string;
  systemMessage?: string;
}

/** Tells piecework of an event. If that fails, the conversation simply goes on. */
export function hook(name: string, session: string, cwd: string, fields: object): Promise<Answer> {
  return new Promise((resolve) => {
    const child = execFile("/bin/sh", ["-c", COMMAND], (error, stdout) => {
      try {
        resolve(error ? {} : (JSON.parse(stdout) as Answer));
      } catch {
        // Mostly the hook has nothing to say. An exception here would be the agent's.
        resolve({});
      }
    });
    child.stdin?.on("error", () => resolve({}));
    child.stdin?.end(JSON.stringify({ hook_event_name: name, session_id: session, cwd, ...fields }));
  });
}
