//! Where arrays live, on the PTX interpreter and on every GPU that opens.

use jounce::prelude::*;
use jounce::{Target, dump, stats};

const CPU: Device = Device::CPU;

fn gpus() -> Vec<Device> {
    let open = |name: &str| match Device::open(name) {
        Ok(device) => Some(device),
        Err(error) => {
            let is_required = name == "ptx" || name == "wgpu" && std::env::var_os("CI").is_some();
            assert!(!is_required, "{error}");
            eprintln!("skipped: {error}");
            None
        }
    };
    ["ptx", "wgpu", "cuda"].into_iter().filter_map(open).collect()
}

fn on_each_gpu(test: impl Fn(Device) -> Result<()>) {
    for gpu in gpus() {
        test(gpu).unwrap_or_else(|error| panic!("on {gpu}: {error}"));
    }
}

#[track_caller]
fn assert_on(x: &Array, device: Device, values: &[f32]) {
    assert_eq!((x.to_vec::<f32>().as_deref(), x.device()), (Ok(values), device));
}

/// For each program that `work` runs, whether its code is for a GPU.
fn runs_on_gpu<T>(work: impl FnOnce() -> T) -> Vec<bool> {
    let is_gpu = |code: &str| code.contains(".entry") || code.contains("@compute");
    dump(work).iter().map(|dump| is_gpu(&dump.code)).collect()
}

#[test]
fn devices_open_once_and_errors_name_them() {
    for name in ["tpu", "", "cpu:1", "wgpu:x", "wgpu:99", "cuda:99", "cuda:-1", "ptx:1"] {
        let error = Device::open(name).unwrap_err().to_string();
        assert!(error.contains(&format!("{name:?}")), "{error}");
    }
    let listed: Vec<_> = Device::list().into_iter().map(|(name, _)| name).collect();
    assert_eq!(listed[0], "cpu");
    for gpu in gpus() {
        let name = gpu.to_string();
        assert_eq!([Device::open(&name), Device::open(&format!("{name}:0"))], [Ok(gpu), Ok(gpu)]);
        assert_eq!(listed.contains(&name), name != "ptx");
    }
}

#[test]
fn arrays_stay_on_their_device_and_draw_others_to_it() {
    on_each_gpu(|gpu| {
        let host = array([1.0f32, 2.0]);
        let y = (host.to(&gpu) * 2.0 + &host + ones([2])).detach();
        assert_eq!(runs_on_gpu(|| eval(&y)), [true]);
        for same in [y.clone(), y.detach(), y.copy(), y.with_grad(), y.t(), y.to(&gpu)] {
            assert_on(&same, gpu, &[4.0, 7.0]);
        }
        assert_eq!((y.as_slice::<f32>()?, y.to_string()), (&[4.0, 7.0][..], "[4. 7.]".into()));
        assert_eq!(host.device(), Device::chosen()?);
        assert_on(&zeros([0]).to(&gpu), gpu, &[]);

        let back = y.to(&CPU) - &host;
        assert_eq!(runs_on_gpu(|| eval(&back)), [false]);
        assert_on(&back, CPU, &[3.0, 5.0]);
        for other in gpus() {
            assert_on(&-y.to(&other), other, &[-4.0, -7.0]);
        }
        Ok(())
    });
}

#[test]
fn a_result_that_was_never_placed_still_suits_any_device() {
    on_each_gpu(|gpu| {
        let free = ones([2]) + 1.0;
        eval(&free)?;
        let both = [gpu, CPU].map(|device| array([1.0f32, 2.0]).to(&device) * &free);
        assert_eq!(runs_on_gpu(|| eval(&both)), [true, false]);
        assert_on(&both[0], gpu, &[2.0, 4.0]);
        assert_on(&both[1], CPU, &[2.0, 4.0]);
        Ok(())
    });
}

#[test]
fn mixing_devices_is_an_error_that_names_both() {
    on_each_gpu(|gpu| {
        let (a, b) = (ones([2]).to(&gpu), ones([2]).to(&CPU));
        let [x, y] = ["x", "y"].map(|name| var(name, dims![2], DType::F32));
        let graph = Graph::new([("z", x + y)])?;
        let errors = [
            (&a + &b).check(),
            hybridize(|(a, b): &(Array, Array)| a * b)(&(a.clone(), b.clone())).check(),
            jvp(|x: &Array| x * x, &a, &b).1.check(),
            graph.run([("x", &a), ("y", &b)]).map(drop),
            graph.bind([("x", &a), ("y", &a)])?.set("y", &b),
        ];
        for error in errors.map(|result| result.unwrap_err().to_string()) {
            assert!(error.contains(&format!("on {gpu} and on cpu")), "{error}");
            assert!(error.contains(file!()), "{error}");
        }
        Ok(())
    });
}

#[test]
fn functions_and_graphs_run_where_their_arguments_are() {
    on_each_gpu(|gpu| {
        let weights = array([2.0f32, 3.0]);
        let f = hybridize(|x: &Array| x * &weights);
        let graph = Graph::new([("y", var("x", dims![2], DType::F32) * weights.to(&gpu))])?;
        let loaded = Graph::from_json(&graph.to_json())?;
        for device in [gpu, CPU, gpu] {
            let x = array([1.0f32, 2.0]).to(&device);
            let run = |graph: &Graph| graph.run([("x", &x)]).unwrap()["y"].clone();
            let mut results = Vec::new();
            let places = runs_on_gpu(|| results.extend([f(&x), run(&graph), run(&loaded)]));
            assert_eq!(places, [device == gpu; 3]);
            results.iter().for_each(|y| assert_on(y, device, &[2.0, 6.0]));
        }
        assert_on(&graph.run([("x", &ones([2]))])?["y"], gpu, &[2.0, 3.0]);
        Ok(())
    });
}

#[test]
fn an_executor_follows_its_inputs() {
    on_each_gpu(|gpu| {
        let (x, w) = (var("x", dims![2], DType::F32), array([1.0f32, 2.0]));
        let graph = Graph::new([("y", (&x * &x).sum(..))])?;
        let mut executor = graph.bind([("x", &w)])?.with_added_grads(["x"])?;
        for (device, total) in [(gpu, [2.0, 4.0]), (CPU, [4.0, 8.0])] {
            executor.set("x", &w.to(&device))?;
            assert_on(&executor.forward()?["y"], device, &[5.0]);
            assert_on(&executor.backward([])?["x"], device, &total);
        }
        Ok(())
    });
}

#[test]
fn a_gradient_belongs_where_its_argument_does() {
    on_each_gpu(|gpu| {
        for (from, to) in [(CPU, gpu), (gpu, CPU), (gpu, gpu)] {
            let (x, w) = (array([1.0f32, 2.0]).to(&from), array([3.0f32, 5.0]).to(&to));
            let loss = |x: &Array| ((x * x).to(&to) * &w).sum(..);
            let (value, slope) = value_and_grad(loss)(&x);
            assert_on(&value, to, &[23.0]);
            assert_on(&slope, from, &[6.0, 20.0]);
            assert_on(&hybridize(grad(loss))(&x), from, &[6.0, 20.0]);
            assert_on(&grad(hybridize(loss))(&x), from, &[6.0, 20.0]);
            assert_on(&jvp(loss, &x, &ones([2])).1, to, &[26.0]);

            let leaf = x.with_grad();
            assert_on(&leaf.grad(), from, &[0.0, 0.0]);
            record(|| loss(&leaf)).backward()?;
            assert_on(&leaf.grad(), from, &[6.0, 20.0]);
        }
        check_grads(|x: &Array| (x * x * x).sum(..), &array([0.5, 1.5]).to(&gpu), 2)
    });
}

#[test]
fn state_is_updated_on_the_device_and_old_views_of_it_stay() {
    on_each_gpu(|gpu| {
        let step = hybridize_mut(|w: &mut Array, x: &Array| *w += x);
        let (mut w, x) = (array([0.0f32, 0.0]), array([1.0f32, 2.0]).to(&gpu));
        for n in [1.0, 2.0, 3.0] {
            step(&mut w, &x);
            assert_on(&w, gpu, &[n, 2.0 * n]);
        }
        let kept = w.clone();
        step(&mut w, &x);
        assert_on(&w, gpu, &[4.0, 8.0]);
        assert_on(&(kept + 0.0), gpu, &[3.0, 6.0]);
        Ok(())
    });
}

#[test]
fn host_state_that_is_overwritten_forgets_its_upload() {
    on_each_gpu(|gpu| {
        let double = hybridize_mut(|w: &mut Array, (): &()| *w *= 2.0);
        let (mut w, one) = (array([1.0f32, 2.0]), ones([2]).to(&gpu));
        for n in [1.0, 2.0, 4.0] {
            assert_on(&(&w * &one), gpu, &[n, 2.0 * n]);
            double(&mut w, &());
        }
        Ok(())
    });
}

#[test]
fn a_bad_index_is_the_cpus_error_and_leaves_the_state_whole() {
    on_each_gpu(|gpu| {
        let step = hybridize_mut(|w: &mut Array, i: &Array| *w += w.take(i, 0));
        for bad in [3i64, -4, i64::MAX, i64::MIN] {
            let [on_gpu, on_cpu] = [gpu, CPU].map(|device| {
                let mut w = array([1.0f32, 2.0, 3.0]).to(&device);
                step(&mut w, &array([-3i64, 2, 0]));
                step(&mut w, &array([0, bad, 1]));
                assert_on(&w.recover(), device, &[2.0, 5.0, 4.0]);
                w.check().unwrap_err()
            });
            assert_eq!(on_gpu, on_cpu);
        }
        Ok(())
    });
}

#[test]
fn a_scalar_that_varies_is_an_argument() {
    on_each_gpu(|gpu| {
        let (x, before) = (array([1.0f32, 2.0]).to(&gpu), stats().compilations);
        for rate in [2.0f32, 3.0, 3.0, 4.0, 3.0] {
            assert_on(&(&x * f64::from(rate)), gpu, &[rate, 2.0 * rate]);
        }
        assert_eq!(stats().compilations - before, 2);
        Ok(())
    });
}

#[test]
fn random_draws_are_those_of_the_cpu() {
    on_each_gpu(|gpu| {
        let noisy = hybridize(|x: &Array| x + random::uniform(5));
        let [on_gpu, on_cpu] = [gpu, CPU].map(|device| {
            random::seed(7);
            let x = zeros([5]).to(&device);
            [noisy(&x), noisy(&x), random::uniform(5).to(&device)].map(|y| y.to_vec::<f32>())
        });
        assert_eq!(on_gpu, on_cpu);
        assert_ne!(on_gpu[0].as_ref().unwrap(), on_gpu[1].as_ref().unwrap());
        Ok(())
    });
}

#[test]
fn an_array_beyond_the_device_is_an_error_that_names_the_limit() {
    on_each_gpu(|gpu| {
        let error = eval(&(ones([1 << 23, 1 << 23]).to(&gpu) * 2.0)).unwrap_err().to_string();
        assert!(error.contains(&format!("bytes on {gpu}")), "{error}");
        Ok(())
    });
}

#[test]
fn a_graph_has_text_for_both_targets() -> Result<()> {
    let graph = Graph::new([("y", var("x", dims!["n", 8], DType::F32).softmax(-1))])?;
    assert!(graph.emit(Target::Ptx, [("x", [100, 8])])?.contains(".entry"));
    assert!(graph.emit(Target::Wgsl, [("x", [100, 8])])?.contains("@compute"));
    let error = graph.emit::<[usize; 2]>(Target::Ptx, []).unwrap_err().to_string();
    assert!(error.starts_with("emit: "), "{error}");
    Ok(())
}

#[test]
fn names_leave_no_trace_in_generated_code() -> Result<()> {
    let code = |name: &str, target| {
        let (input, output, rows) = (format!("x{name}"), format!("y{name}"), format!("n{name}"));
        let x = var(&input, dims![rows.as_str(), 8], DType::F32);
        Graph::new([(output.as_str(), x.softmax(-1))])?.emit(target, [(input.as_str(), [5, 8])])
    };
    for target in [Target::Ptx, Target::Wgsl, Target::Clif] {
        let plain = code("", target)?;
        assert_eq!(code("\n}\r\"; */ // \\ \0 é\u{2028}", target)?, plain);
        assert!(plain.is_ascii() && !plain.contains("devices.rs"), "{plain}");
    }
    Ok(())
}

#[test]
fn a_grid_beyond_any_device_is_an_error_that_names_the_limit() -> Result<()> {
    let [a, b] = [("a", dims![1usize << 31, 1]), ("b", dims![8192])]
        .map(|(name, shape)| var(name, shape, DType::U8));
    let graph = Graph::new([("y", (a ^ b).max(1))])?;
    let error = graph.emit::<[usize; 1]>(Target::Ptx, []).unwrap_err().to_string();
    assert!(error.contains("groups of threads is over the limit of 2147483647"), "{error}");
    Ok(())
}

#[test]
fn factorisations_on_the_host_are_counted() {
    on_each_gpu(|gpu| {
        let (a, before) = (array([[4.0f32, 0.0], [0.0, 16.0]]).to(&gpu), stats().host_steps);
        assert_on(&jounce::linalg::cholesky(&a), gpu, &[2.0, 0.0, 0.0, 4.0]);
        assert_eq!(stats().host_steps, before);
        assert_on(&jounce::linalg::inv(&a), gpu, &[0.25, 0.0, 0.0, 0.0625]);
        assert_eq!(stats().host_steps, before + 1);
        Ok(())
    });
}
