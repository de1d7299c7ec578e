//! Every constant of the law, with the reason for its value. Times are in milliseconds.
//!
//! They are fields, not `const`s, so that `make sensitivity` can move each one in the simulation.

macro_rules! tuning {
    ($($(#[doc = $doc:literal])+ $name:ident = $value:expr;)+) => {
        /// The constants of the law. Ritmo itself only ever uses [`Tuning::DEFAULT`].
        #[derive(Debug, Clone, PartialEq)]
        pub struct Tuning {
            $($(#[doc = $doc])+ pub $name: f64,)+
        }

        impl Tuning {
            pub const DEFAULT: Self = Self { $($name: $value,)+ };

            /// Each constant, by name.
            pub fn constants(&mut self) -> Vec<(&'static str, &mut f64)> {
                vec![$((stringify!($name), &mut self.$name),)+]
            }
        }
    };
}

tuning! {
    /// How long after its write a request is taken to have arrived, as a share of the window. It is
    /// what Ritmo spends on jitter while it knows no better: with a millisecond or three from grant to
    /// write, the 5% that people leave by hand.
    guard = 0.047;
    /// The share by which a 429 lengthens the guard. Jitter has a roughly exponential tail, so half as
    /// much again takes one 429 in a hundred to one in seven hundred.
    guard_growth = 0.5;
    /// The longest guard: two growths. Past it, more guard costs more than the 429s that it saves.
    most_guard = 0.11;
    /// The answers over which a growth fades. One 429 in this many keeps the guard where it is.
    guard_fades_in = 4000.0;
    /// A slow answer lengthens its own guard in full if the provider's work varies by no more than this
    /// share of the guard, since the delay must then be the network's.
    lean = 0.5;

    /// The least spread of latencies, as a share of their median, so that on a very even link an
    /// ordinary hiccup is not odd.
    least_spread = 0.15;
    /// With this few answers to go by, their spread is doubled and their fastest halved.
    few_answers = 8.0;
    /// An answer is suspected of a late arrival if it is past the median by this many spreads.
    /// Log-normal work with a sigma of 0.6 gets there once in 300 answers.
    bar = 5.0;
    /// The share by which the bar rises with each suspect, and falls when one is proved late.
    bar_growth = 1.0;
    /// The lowest bar, which is Tukey's fence for an outlier.
    least_bar = 2.0;
    /// The answers over which the bar returns to where it began. So suspicion that nothing confirms
    /// costs one slot's wait in about this many.
    bar_fades_in = 300.0;
    /// An answer after a window of silence shows a stall if it is this many spreads past the median.
    stall = 3.0;

    /// How long a silent holder is taken to be still on its way. It covers a connection whose first
    /// two packets are lost.
    patience = 5000.0;
    /// The least freshness: a gRPC message, and a busy event loop at its end.
    least_fresh = 40.0;
    /// The most freshness, which leaves most of the patience for the request itself.
    most_fresh = 2000.0;
    /// The answers over which the freshness that slow holders needed fades.
    lag_fades_in = 50.0;

    /// By this share the gap is under the limit's own, so that a late turn can be made up within a
    /// window. It is as much as the guard takes.
    catch_up = 0.05;
    /// The same in a fixed window, where a request that goes earlier is less likely to slip into the next.
    fixed_catch_up = 0.15;
    /// After a 429 the gaps even out, by this many times the guard's growth, so one growth is enough.
    evening = 4.0;
    /// By this share the gap is over the limit's own where the limiter minds each gap. At 3/1s that is
    /// a little under the guard, as it is paid three times a window.
    even_margin = 0.11;
    /// What each further 429 adds to that margin, and so a quarter of it.
    margin_step = 0.03;
    /// The answers over which those additions fade. Such a 429 costs no pause, so they fade quickly.
    margin_fades_in = 100.0;
    /// To reach this margin one request in ten must be refused, and then the limit itself is lower.
    most_margin = 0.4;
    /// A 429 with no more than this share of the slots taken is not for a full window.
    not_full = 0.7;

    /// A 429 is a strike if it comes within this many windows' worth of requests after the last.
    quick = 2.0;
    /// The strikes in a row that show a lower limit. With jitter alone, at three 429s in a hundred,
    /// about one 429 in forty would be the last of such a row.
    strikes = 3.0;
    /// The share by which a cut limit is raised at a time.
    raise = 0.1;
    /// The windows for which a finding holds without a new sign. One 429 to test it then costs about 3%.
    memory = 30.0;

    /// Requests within this share of a window may swap places by jitter: twice the guard.
    swap_span = 0.1;
    /// This many requests beyond what swaps explain show another program. It is under 1, so one is enough.
    sign = 0.7;
    /// Added to the time watched for another program, so that two early signs do not look like a flood.
    prior_watch = 3000.0;
    /// The requests kept back at the end of a long window, beyond those that another program is
    /// expected to take: a little over the one that may be on its way unseen.
    margin = 1.3;
    /// The share of a limit that we use whatever another program takes.
    least_share = 0.25;
    /// From this length on, the whole seconds of `Reset` are exact enough to spread `Remaining` over.
    long_window = 10_000.0;
}
